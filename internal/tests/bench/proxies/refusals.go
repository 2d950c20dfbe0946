package main

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/ccguard/ccguard/internal/tests/testbed"
)

// navigation is what a browser accepts when it asks for a page.
const navigation = "text/html,application/xhtml+xml,application/xml;q=0.9,image/avif,image/webp,*/*;q=0.8"

// benchRefusals measures what it costs Caddy to refuse a flood by six realistic rules.
func benchRefusals(t testbed.T, e effort) {
	sixRules, err := os.ReadFile(filepath.Join(testbed.Root(t), "testdata", "formats", "recommended-a8ccd8c.conf"))
	must(t, err)
	bare, guarded := testbed.FreeAddr(t), testbed.FreeAddr(t)
	caddy := testbed.StartCaddy(t, testbed.CaddyOptions{
		Global: "ccguard {\ntrusted_proxies 127.0.0.1\n" + string(sixRules) + "}",
		Sites:  site(bare, "") + site(guarded, "ccguard default"),
		Env:    oneCore,
	})
	client := testbed.NewClient()
	defer client.Close()
	// Forcing the attack state makes the first turn like the others.
	for route, body := range map[string]string{"ban": `{"key":"10.0.0.0","duration":"1h"}`, "attack": `{"mode":"on"}`} {
		r, err := client.Do(caddy.Admin, testbed.Request{Method: http.MethodPost, Path: "/ccguard/" + route, Body: body})
		if err != nil || r.Status != http.StatusOK {
			t.Fatalf("%s: %v %s", route, err, r.Body)
		}
	}
	page, err := client.Do(guarded, testbed.Request{Header: http.Header{"Accept": {navigation}}})
	if err != nil || !strings.Contains(page.Body, "data-challenge") {
		t.Fatalf("a navigation gets no challenge page: %v %s", err, page.Body)
	}

	subjects := []*subject{
		{name: "Bare `respond`", server: caddy.Process, run: wrk(t, bare, manyClients)},
		{name: "A botnet, `Accept: */*`", server: caddy.Process, run: wrk(t, guarded, manyClients), refuses: true},
		{name: "A botnet that gets the challenge page", server: caddy.Process, run: wrkAccepting(t, guarded, manyClients, navigation), refuses: true},
		{name: "A banned client", server: caddy.Process, run: wrk(t, guarded, oneClient), refuses: true},
	}
	// The differences are small, so the subjects take more and shorter turns.
	e.rounds, e.each = 2*e.rounds+1, time.Second
	interleave(t, e, subjects)

	printHead("Caddy, refusing by the six recommended rules",
		fmt.Sprintf("Caddy on one core, wrk on %d connections, %d clients or one. The page has %d bytes. %v", inFlight, manyClients, len(page.Body), e),
		"Requests", "CPU µs a request", "× bare")
	for _, s := range subjects {
		fmt.Printf("| %s | %.1f | %s |\n", s.name, s.median(sample.cpuMicros), s.ratio(subjects[0], sample.cpuMicros))
	}
}
