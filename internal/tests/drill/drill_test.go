package main

import (
	"io"
	"testing"
	"time"

	"github.com/ccguard/ccguard/internal/tests/testbed"
)

func TestTheOriginSlowsAndThenFails(t *testing.T) {
	o := origin{capacity: 100}
	for i := range backlog + 1 {
		if takes, ok := o.enqueue(testbed.Epoch); !ok || takes != time.Duration(i+1)*10*time.Millisecond {
			t.Fatalf("request %d takes %v, served %t", i, takes, ok)
		}
	}
	if _, ok := o.enqueue(testbed.Epoch); ok {
		t.Error("a request past the backlog was served")
	}
}

func TestOverloadLastsUntilTheLastBusySecondEnds(t *testing.T) {
	o := origin{capacity: 10}
	arrive := func(at, every time.Duration, count int) {
		for i := range count {
			o.enqueue(testbed.Epoch.Add(at + time.Duration(i)*every))
		}
	}
	arrive(0, 100*time.Millisecond, 30)
	if got := o.overloadedFor(testbed.Epoch); got != 0 {
		t.Errorf("at capacity: overloaded for %v", got)
	}
	arrive(5*time.Second, 0, 11)
	arrive(8*time.Second, 0, 10)
	if got := o.overloadedFor(testbed.Epoch); got != 6*time.Second {
		t.Errorf("overloaded for %v, want 6s", got)
	}
}

func TestAPulseSendsOnlyAtTheStartOfEachPeriod(t *testing.T) {
	a := attack{rate: 100, on: time.Second, period: 10 * time.Second}
	for at, want := range map[time.Duration]int{500 * time.Millisecond: 50, 9 * time.Second: 100, 20500 * time.Millisecond: 250} {
		if got := a.due(at); got != want {
			t.Errorf("%d requests by %v, want %d", got, at, want)
		}
	}
}

func TestEachMissedTargetFailsTheDrill(t *testing.T) {
	for name, spoil := range map[string]func(*row){
		"":               func(*row) {},
		"pages":          func(r *row) { r.guarded.complete = 98 },
		"no pages":       func(r *row) { r.guarded.loads, r.guarded.complete = 0, 0 },
		"ban":            func(r *row) { r.guarded.visitorsBanned = 1 },
		"overload":       func(r *row) { r.guarded.overloadedFor += time.Millisecond },
		"harmless":       func(r *row) { r.unprotected.complete = 100 },
		"weak attack":    func(r *row) { r.guarded.offered = 8 },
		"crowd, refused": func(r *row) { r.scenario.attack = nil },
	} {
		r := &row{
			scenario:    scenarios[0],
			guarded:     result{loads: 100, complete: 99, refusals: 1, overloadedFor: longestRelief, offered: 10, planned: 10},
			unprotected: result{loads: 100},
		}
		spoil(r)
		if err := report(io.Discard, []*row{r}); (err != nil) != (name != "") {
			t.Errorf("%q: error %v", name, err)
		}
	}
}
