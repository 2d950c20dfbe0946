// Inflight measures what a request takes `protect`, with few and with many others in flight.
package main

import (
	"fmt"
	"log"
	"net/http"
	"net/netip"
	"slices"
	"testing"

	"golang.org/x/time/rate"

	"github.com/ccguard/ccguard/core"
	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/engine/selector"
	"github.com/ccguard/ccguard/internal/language/rulefile"
)

const clients, rounds = 20_000, 5

// impatient ends the polls' wait before protect has a history, beside which they would be a flood.
const impatient = "protect {\nqueue 10ms\n}"

func guard(policy string) *core.Guard {
	cfg, err := rulefile.Parse("bench.conf", []byte("policy default {\n"+policy+"\n}\n"))
	chooser := selector.Owning(engine.New(engine.Options{}))
	if err == nil {
		err = chooser.Reload(cfg)
	}
	if err != nil {
		log.Fatal(err)
	}
	return (*core.Guard)(chooser)
}

// requests takes each request through its whole life, while others stay in flight.
func requests(policy string, inflight int) func(*testing.B) {
	return func(b *testing.B) {
		g, header := guard(policy), http.Header{"Accept": {"*/*"}}
		admit := func(i int, target string) *core.Ticket {
			peer := netip.AddrFrom4([4]byte{10, byte(i >> 8), byte(i), 1})
			t := g.Admit(&core.Request{Peer: peer, Method: http.MethodGet, Target: target, Headers: header})
			if err := t.Wait(b.Context()); err != nil || !t.Decision().Allowed() {
				log.Fatalf("%s, with %d in flight: %v, %+v", target, inflight, err, t.Decision())
			}
			return t
		}
		serve := func(i int) {
			t := admit(i%clients, "/api/items/17")
			t.Report(core.Response{Status: http.StatusOK})
			t.Finish()
		}
		serve(0)
		// They come at once, as long polls do after a restart.
		polls := make(chan *core.Ticket)
		for i := range inflight {
			go func() { polls <- admit(clients+i, "/poll") }()
		}
		for range inflight {
			defer (<-polls).Finish()
		}
		for i := 0; b.Loop(); i++ {
			serve(i)
		}
	}
}

func main() {
	testing.Init()
	limiter := rate.NewLimiter(1e9, 1e9)
	cases := []struct {
		name string
		run  func(*testing.B)
		ns   []float64
	}{
		{name: "x/time/rate, one limiter", run: func(b *testing.B) {
			for b.Loop() {
				limiter.Allow()
			}
		}},
		{name: "a policy with no rule", run: requests("deny 192.0.2.1", 10)},
		{name: "protect, 10 in flight", run: requests("protect", 10)},
		{name: "protect, 10,000 in flight", run: requests(impatient, 10_000)},
	}
	allocations := make([]int64, len(cases))
	for range rounds {
		for i := range cases {
			result := testing.Benchmark(cases[i].run)
			cases[i].ns, allocations[i] = append(cases[i].ns, float64(result.NsPerOp())), result.AllocsPerOp()
		}
	}
	median := func(i int) float64 { return slices.Sorted(slices.Values(cases[i].ns))[rounds/2] }
	fmt.Println("| Case | ns per request | ÷ x/time/rate | Over no rule | Allocations |\n|---|--:|--:|--:|--:|")
	for i, c := range cases {
		fmt.Printf("| %s | %.0f | %.1f | %.0f | %d |\n", c.name, median(i), median(i)/median(0), max(median(i)-median(1), 0), allocations[i])
	}
}
