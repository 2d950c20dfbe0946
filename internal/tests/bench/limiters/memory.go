package main

import (
	"fmt"
	"net/netip"
	"runtime"
	"slices"
	"time"

	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/requests/request"
)

// clocked is a sliding_window 100/1m on a clock of its own.
type clocked struct {
	now    time.Time
	engine *engine.Engine
	policy *engine.Policy
}

func newClocked(buckets int, memory config.Size) *clocked {
	c := &clocked{now: time.Unix(1_900_000_020, 0)}
	c.engine = engine.New(engine.Options{Now: func() time.Time { return c.now }})
	g := must(c.engine.Stage(&config.Config{Memory: memory, Policies: []config.Policy{{Name: "p", Rules: []config.Rule{
		{Name: "r", Algorithm: config.SlidingWindow, Rate: config.Rate{Count: 100, Window: time.Minute}, Buckets: buckets},
	}}}}))
	g.Commit()
	c.policy = g.Default()
	return c
}

func (c *clocked) allow(a netip.Addr) bool {
	var d engine.Decision
	c.policy.Decide(&request.Request{Peer: a}, &d)
	return d.Verdict == engine.Allow
}

func memory() {
	fmt.Println("| 1M clients | Heap bytes per client |\n|---|---|")
	for _, load := range []struct{ buckets, requests int }{{10, 3}, {60, 3}, {60, 60}} {
		before, c := heap(), newClocked(load.buckets, 256<<20)
		for range load.requests {
			for i := range million {
				c.allow(address(i))
			}
			c.now = c.now.Add(time.Minute / time.Duration(load.requests))
		}
		fmt.Printf("| sliding_window, %d buckets, %d of them used | %.1f |\n", load.buckets, load.requests, (heap()-before)/million)
		runtime.KeepAlive(c)
	}
	for _, l := range slices.Concat(ours[1:], peers) {
		before := heap()
		allow, done := l.open(100)
		if l.name == ours[1].name {
			allow, done = l.open(1) // so that no bucket refills, and is dropped, during the run
		}
		for i := range million {
			allow(&client{address(i), address(i).String()})
		}
		fmt.Printf("| %s, one request | %.1f |\n", l.name, (heap()-before)/million)
		runtime.KeepAlive(allow)
		done()
	}
}

// churn sends ten million new addresses past a thousand clients that wait quietly at their limit.
func churn() {
	const offenders, newcomers = 1000, 10 * million
	fmt.Println("| `memory` | Offenders forgotten | Newcomers refused | Most state | Mean | 99.99% | Slowest | Over 1 ms |\n|---|---|---|---|---|---|---|---|")
	for _, ceiling := range []config.Size{8 << 20, 64 << 20} {
		c := newClocked(10, ceiling)
		for i := range offenders * 100 {
			c.allow(address(i % offenders))
		}
		var refused, forgotten int
		var most int64
		var total time.Duration
		took := make([]time.Duration, newcomers)
		clear(took) // maps its pages
		for i := range took {
			c.now = c.now.Add(5 * time.Microsecond)
			began := time.Now()
			if !c.allow(address(offenders + i)) {
				refused++
			}
			took[i] = time.Since(began)
			if total += took[i]; i%10_000 == 0 {
				most = max(most, c.engine.Usage().Bytes)
			}
		}
		for i := range offenders {
			if c.allow(address(i)) {
				forgotten++
			}
		}
		slices.Sort(took)
		quick, _ := slices.BinarySearch(took, time.Millisecond)
		fmt.Printf("| %s | %d | %d | %.2f MiB | %d ns | %d µs | %d µs | %d |\n", ceiling, forgotten, refused, float64(most)/(1<<20),
			total/newcomers, took[newcomers-newcomers/10_000].Microseconds(), took[newcomers-1].Microseconds(), newcomers-quick)
	}
}
