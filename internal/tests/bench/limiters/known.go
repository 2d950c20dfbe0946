package main

import (
	"fmt"
	"net/http"
	"time"

	"github.com/ccguard/ccguard/core"
	"github.com/ccguard/ccguard/internal/engine/selector"
)

// knownClients sends ten million new addresses, all served, past the clients that `protect` knows.
func knownClients() {
	fmt.Println("| `memory` | Known clients | Forgotten | Most state, MiB | ns a request |\n|---|--:|--:|--:|--:|")
	for _, row := range []struct{ mebibytes, known int }{{8, 5000}, {64, 50_000}} {
		now := time.Unix(1_900_000_000, 0)
		guard := must(core.New(core.Policy{Protect: true, Memory: int64(row.mebibytes) << 20}, core.WithClock(func() time.Time { return now })))
		chooser := (*selector.Selector)(guard)
		visit := func(client int) {
			now = now.Add(time.Millisecond)
			ticket := guard.Admit(&core.Request{Peer: address(client), Method: http.MethodGet, Target: "/"})
			defer ticket.Finish()
			ticket.Report(core.Response{Status: http.StatusOK, Latency: time.Millisecond / 2})
		}
		for i := range 2 * row.known {
			visit(i % row.known)
		}
		const newcomers = 10 * million
		var most int64
		began := time.Now()
		for i := range newcomers {
			if visit(row.known + i); i%million == million-1 {
				most = max(most, chooser.Engine().Usage().Bytes)
			}
		}
		took, forgotten := time.Since(began), 0
		for i := range row.known {
			if chooser.Policy().Explain(address(i)).Known.KnownFor == 0 {
				forgotten++
			}
		}
		fmt.Printf("| %dMiB | %d | %d | %.1f | %d |\n", row.mebibytes, row.known, forgotten, float64(most)/(1<<20), took.Nanoseconds()/newcomers)
	}
}
