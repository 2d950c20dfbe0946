package main

import (
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/language/rulefile"
	"github.com/ccguard/ccguard/internal/node/cluster"
	"github.com/ccguard/ccguard/internal/requests/request"
	"github.com/ccguard/ccguard/internal/tests/testbed"
)

// redisLine has a long timeout, so that a hiccup cannot turn a shared decision into a quicker local one.
func redisLine(r *testbed.Redis, sync string) string {
	return fmt.Sprintf("redis %s {\nsync %s\ntimeout 5s\n}\n", r.URL(), sync)
}

// A node is an engine in this process.
type node struct {
	policy  *engine.Policy
	cluster *cluster.Cluster // nil without a redis line
}

func startNode(t testbed.T, global, rule string) node {
	cfg, err := rulefile.Parse("bench", fmt.Appendf(nil, "%spolicy default {\nrule r {\n%s\n}\n}\n", global, rule))
	must(t, err)
	e := engine.New(engine.Options{})
	g, err := e.Stage(cfg)
	must(t, err)
	g.Commit()
	n := node{policy: g.Default()}
	if cfg.Redis != nil {
		n.cluster, err = cluster.Start(e, *cfg.Redis, zap.NewNop(), cluster.Options{})
		must(t, err)
		t.Cleanup(func() {
			if n.cluster.Close(); n.cluster.Health().Trips > 0 {
				t.Fatalf("Redis failed during the run: %+v", n.cluster.Health())
			}
		})
		testbed.Eventually(t, "Redis", func() bool { return n.cluster.Health().Up })
	}
	return n
}

func address(i int) netip.Addr {
	u := uint32(i) * 2654435761 // an odd factor, so no two are equal
	return netip.AddrFrom4([4]byte{byte(u >> 24), byte(u >> 16), byte(u >> 8), byte(u)})
}

// A contender makes one call for a client, and reports whether that was admitted.
type contender func(client int) bool

func (n node) admits(client int) bool {
	var d engine.Decision
	n.policy.Decide(&request.Request{Peer: address(client)}, &d)
	return !d.Verdict.Refuses()
}

// A load is callers that go through the clients in turn for some time.
type load struct {
	callers, clients int
	lasts            time.Duration
}

// run returns the calls a second, all of which must be admitted.
func (l load) run(t testbed.T, call contender) float64 {
	var stop atomic.Bool
	var calls, refused atomic.Int64
	var wg sync.WaitGroup
	began := time.Now()
	time.AfterFunc(l.lasts, func() { stop.Store(true) })
	for caller := range l.callers {
		wg.Go(func() {
			n, client := int64(0), caller*l.clients/l.callers
			for ; !stop.Load(); n++ {
				if !call(client) {
					refused.Add(1)
				}
				if client++; client == l.clients {
					client = 0
				}
			}
			calls.Add(n)
		})
	}
	wg.Wait()
	if refused.Load() > 0 {
		t.Fatalf("%d calls failed or were refused", refused.Load())
	}
	return float64(calls.Load()) / time.Since(began).Seconds()
}

// race runs the contenders in turns, and returns the calls a second of each: the
// first one's median, times the median ratio to it within a round.
func (l load) race(t testbed.T, between func(), contenders ...contender) []float64 {
	samples := make([][]float64, len(contenders))
	for range *rounds {
		for i, call := range contenders {
			between()
			samples[i] = append(samples[i], l.run(t, call))
		}
	}
	rates := make([]float64, len(contenders))
	for i := range samples {
		ratios := slices.Clone(samples[i])
		for round := range ratios {
			ratios[round] /= samples[0][round]
		}
		rates[i] = median(samples[0]) * median(ratios)
	}
	return rates
}

func median(samples []float64) float64 { return slices.Sorted(slices.Values(samples))[len(samples)/2] }
