package main

import (
	"cmp"
	"slices"
	"time"

	"github.com/ccguard/ccguard/internal/tests/testbed"
)

// requestCPU is about what a flood's request takes of the proxy, the guard and the drill together.
var requestCPU = map[testbed.Kind]time.Duration{
	noProxy:              100 * time.Microsecond,
	testbed.Caddy:        250 * time.Microsecond,
	testbed.EnvoyServe:   430 * time.Microsecond,
	testbed.ExtProcServe: 500 * time.Microsecond,
	testbed.NginxHop:     330 * time.Microsecond,
	testbed.TraefikHop:   500 * time.Microsecond,
}

// startCores is what starting a door's programs takes, for a second. trialCores
// is added throughout, since requests that come one at a time cost more each.
const startCores, trialCores = 0.35, 0.08

// demand returns the cores that a trial takes in each of its seconds.
func (t *trial) demand() []float64 {
	seconds := []float64{startCores}
	for at := time.Duration(0); at < t.scenario.Duration(); at += time.Second {
		seconds = append(seconds, trialCores+t.scenario.Rate(at)*requestCPU[t.door].Seconds())
	}
	return seconds
}

// schedule gives each trial the earliest start at which it fits into the cores,
// and returns when the last one ends. One that needs them all has them alone.
func schedule(trials []*trial, cores float64) time.Duration {
	trials = slices.Clone(trials)
	slices.SortStableFunc(trials, func(a, b *trial) int {
		return cmp.Or(cmp.Compare(b.scenario.Duration(), a.scenario.Duration()), cmp.Compare(slices.Max(b.demand()), slices.Max(a.demand())))
	})
	var taken []float64
	for _, t := range trials {
		demand := t.demand()
		fits := func(start int) bool {
			for i, need := range demand {
				if at := start + i; at < len(taken) && taken[at] > 0 && taken[at]+need > cores {
					return false
				}
			}
			return true
		}
		start := 0
		for !fits(start) {
			start++
		}
		taken = append(taken, make([]float64, max(0, start+len(demand)-len(taken)))...)
		for i, need := range demand {
			taken[start+i] += need
		}
		t.start = time.Duration(start) * time.Second
	}
	return time.Duration(len(taken)) * time.Second
}
