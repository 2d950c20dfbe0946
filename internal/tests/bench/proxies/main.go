// Command proxies measures what ccguard costs in real Caddy and behind real
// Envoy and nginx, and prints Markdown tables of ratios. It sends load only to
// servers that it starts on loopback, and needs wrk.
package main

import (
	"flag"
	"fmt"
	"log"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/ccguard/ccguard/internal/tests/testbed"
)

// effort is how much measuring a run does.
type effort struct {
	rounds int
	// each is the length of one subject's turn in a round. wrk takes whole seconds.
	each time.Duration
	// addresses is how many new clients the memory test sends.
	addresses int
}

var parts = map[string]func(testbed.T, effort){
	"caddy":       benchCaddy,
	"connections": benchConnections,
	"envoy":       benchEnvoy,
	"ext_authz":   benchCheck,
	"ext_proc":    benchExtProc,
	"hop":         benchHop,
	"memory":      benchMemory,
	"protect":     benchProtect,
	"refusals":    benchRefusals,
}

func main() {
	short := flag.Bool("short", false, "run briefly, to see that it works; the figures mean little")
	only := flag.String("only", "", "run one part: caddy, connections, envoy, ext_authz, ext_proc, hop, memory, protect or refusals")
	idle := flag.String(idleFlag, "", "be the do-nothing Check server on this address (the benchmark starts it)")
	flag.Parse()
	log.SetFlags(0)
	if *idle != "" {
		log.Fatal(serveIdle(*idle))
	}

	e := effort{rounds: 5, each: 2 * time.Second, addresses: 1_000_000}
	if *short {
		e = effort{rounds: 1, each: time.Second, addresses: 10_000}
	}
	names := slices.Sorted(maps.Keys(parts))
	if *only != "" {
		if parts[*only] == nil {
			log.Fatalf("-only takes one of %v", names)
		}
		names = []string{*only}
	}
	for _, name := range names {
		if err := testbed.Run(func(t testbed.T) { parts[name](t, e) }); err != nil {
			// Not through log, which a Caddy in this process takes over.
			fmt.Fprintf(os.Stderr, "%s: %v\n", name, err)
			os.Exit(1)
		}
	}
}

func must(t testbed.T, err error) {
	if err != nil {
		t.Fatalf("%v", err)
	}
}
