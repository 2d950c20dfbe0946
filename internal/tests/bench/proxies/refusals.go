package main

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/ccguard/ccguard/internal/tests/testbed"
)

// benchRefusals measures what it costs Caddy to refuse a flood by six realistic rules.
func benchRefusals(t testbed.T, e effort) {
	var subjects []*subject
	for _, row := range []struct {
		name, accept string
		clients      crowd
		guarded      bool
		bareBytes    int
	}{
		{"Bare `respond`", anything, manyClients, false, 2},
		{"Bare, with a body that fits one write", navigation, manyClients, false, 3500},
		{"Bare, with a body that takes two, as the challenge page does", navigation, manyClients, false, 5000},
		{"A botnet, `Accept: */*`", anything, manyClients, true, 2},
		{"A botnet that gets the challenge page", navigation, manyClients, true, 2},
		{"A banned client", anything, oneClient, true, 2},
	} {
		caddy, addr, guarded := startAttackedCaddy(t, row.bareBytes)
		if row.guarded {
			addr = guarded
		}
		subjects = append(subjects, &subject{name: row.name, server: caddy, run: wrkAccepting(t, addr, row.clients, row.accept), refuses: row.guarded})
	}
	// One client soon asks for so much that it is shed, where a botnet's are offered the challenge.
	for _, row := range []struct {
		name    string
		clients crowd
	}{{"A full site's challenge page, with a ticket", manyClients}, {"A full site's waiting page", oneClient}} {
		caddy, addr := startFullCaddy(t)
		subjects = append(subjects, &subject{name: row.name, server: caddy, run: wrkAccepting(t, addr, row.clients, navigation), refuses: true})
	}
	together(t, e, subjects)

	printHead("Caddy, refusing by the six recommended rules",
		fmt.Sprintf("A Caddy on one core and a wrk on %d connections for each row, all at once. %d clients, or one. Medians of %d rounds of %v, with the range of the ratios.",
			inFlight, manyClients, e.rounds, e.each),
		"Requests", "CPU µs a request", "× bare")
	for _, s := range subjects {
		fmt.Printf("| %s | %.1f | %s |\n", s.name, s.median(sample.cpuMicros), s.ratio(subjects[0], sample.cpuMicros))
	}
}

// startFullCaddy starts a Caddy whose `protect` has one place, which is taken. Each request queues briefly first.
func startFullCaddy(t testbed.T) (process *testbed.Process, addr string) {
	taken, end := make(chan struct{}), make(chan struct{})
	take := sync.OnceFunc(func() { close(taken) })
	origin := testbed.StartOrigin(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		take()
		<-end
	}))
	addr = testbed.FreeAddr(t)
	caddy := testbed.StartCaddy(t, testbed.CaddyOptions{
		Global: "ccguard {\ntrusted_proxies 127.0.0.1\npolicy default {\nprotect {\nmax_concurrency 1\nqueue 1ms\n}\n}\n}",
		Sites:  fmt.Sprintf("http://%s {\nccguard default\nreverse_proxy %s\n}\n", addr, origin.Addr),
		Env:    oneCore,
	})
	t.Cleanup(func() { close(end) })
	occupant, err := net.Dial("tcp", addr)
	must(t, err)
	t.Cleanup(func() { occupant.Close() })
	_, err = fmt.Fprintf(occupant, "GET / HTTP/1.1\r\nHost: %s\r\n\r\n", addr)
	must(t, err)
	select {
	case <-taken:
	case <-time.After(time.Minute):
		t.Fatalf("the origin got no request")
	}
	return caddy.Process, addr
}

// startAttackedCaddy starts a Caddy with a bare site whose body has bareBytes, and
// a site whose rules are in the attack state and have banned oneClient.
func startAttackedCaddy(t testbed.T, bareBytes int) (process *testbed.Process, bare, guarded string) {
	sixRules, err := os.ReadFile(filepath.Join(testbed.Root(t), "testdata", "formats", "recommended-a8ccd8c.conf"))
	must(t, err)
	bare, guarded = testbed.FreeAddr(t), testbed.FreeAddr(t)
	caddy := testbed.StartCaddy(t, testbed.CaddyOptions{
		Global: "ccguard {\ntrusted_proxies 127.0.0.1\n" + string(sixRules) + "}",
		Sites:  fmt.Sprintf("http://%s {\nrespond %s\n}\n", bare, strings.Repeat("x", bareBytes)) + site(guarded, "ccguard default"),
		Env:    oneCore,
	})
	client := testbed.NewClient()
	defer client.Close()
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
	return caddy.Process, bare, guarded
}
