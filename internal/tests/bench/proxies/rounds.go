package main

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ccguard/ccguard/internal/tests/testbed"
)

// A sample is what one subject did in one turn.
type sample struct {
	requests, refused int
	elapsed, cpu, p99 time.Duration
}

func (s sample) perSecond() float64    { return float64(s.requests) / s.elapsed.Seconds() }
func (s sample) perCPUSecond() float64 { return float64(s.requests) / s.cpu.Seconds() }
func (s sample) cpuMicros() float64    { return 1e6 / s.perCPUSecond() }
func (s sample) nanos() float64        { return 1e9 / s.perSecond() }
func (s sample) p99Millis() float64    { return 1e3 * s.p99.Seconds() }

// A subject is one row of a table.
type subject struct {
	name string
	// refuses says which answer the subject is meant to measure.
	refuses bool
	// server, if set, is the process whose CPU time is taken.
	server  *testbed.Process
	run     func(time.Duration) sample
	samples []sample
}

// interleave warms the subjects up, then gives each a turn in every round, so
// that drift in the machine touches all alike. The order rotates.
func interleave(t testbed.T, e effort, subjects []*subject) {
	for _, s := range subjects {
		s.run(e.each / 4)
	}
	for round := range e.rounds {
		for i := range subjects {
			s := subjects[(round+i)%len(subjects)]
			s.samples = append(s.samples, s.turn(t, e.each))
		}
	}
}

// together runs all the subjects at once, after a round to warm them up. Each needs
// a server of its own. The machine's drift is then the same for all, which resolves
// smaller differences in CPU time than turns do, but says nothing of throughput.
func together(t testbed.T, e effort, subjects []*subject) {
	for range 1 + e.rounds {
		var round sync.WaitGroup
		for _, s := range subjects {
			round.Go(func() { s.samples = append(s.samples, s.turn(t, e.each)) })
		}
		round.Wait()
	}
	for _, s := range subjects {
		s.samples = s.samples[1:]
	}
}

func (s *subject) turn(t testbed.T, d time.Duration) sample {
	cpu := func() time.Duration {
		if s.server == nil {
			return 0
		}
		return s.server.Usage().CPU
	}
	before := cpu()
	got := s.run(d)
	got.cpu = cpu() - before
	// A refused client gets a little quota back as time passes.
	if got.requests == 0 || s.refuses && got.refused < got.requests*9/10 || !s.refuses && got.refused > 0 {
		t.Fatalf("%s: %d of %d requests were refused, so this measures the wrong thing", s.name, got.refused, got.requests)
	}
	return got
}

// overRounds returns a figure for each round, in ascending order.
func (s *subject) overRounds(figure func(round int) float64) []float64 {
	figures := make([]float64, len(s.samples))
	for round := range figures {
		figures[round] = figure(round)
	}
	slices.Sort(figures)
	return figures
}

func (s *subject) median(of func(sample) float64) float64 {
	return s.overRounds(func(round int) float64 { return of(s.samples[round]) })[len(s.samples)/2]
}

// ratio compares s with base round by round, and gives the median and the range.
func (s *subject) ratio(base *subject, of func(sample) float64) string {
	if s == base {
		return "1"
	}
	r := s.overRounds(func(round int) float64 { return of(s.samples[round]) / of(base.samples[round]) })
	return fmt.Sprintf("%.2f (%.2f–%.2f)", r[len(r)/2], r[0], r[len(r)-1])
}

func printHead(title, method string, columns ...string) {
	fmt.Printf("\n### %s\n\n%s\n\n| %s |\n|---|%s\n", title, method, strings.Join(columns, " | "), strings.Repeat("--:|", len(columns)-1))
}

func (e effort) String() string {
	return fmt.Sprintf("Medians of %d interleaved rounds of %v, with the range of the ratios.", e.rounds, e.each)
}
