package engine_test

import (
	"testing"
	"time"

	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/limits/algo"
	"github.com/ccguard/ccguard/internal/limits/table"
)

// faulty is an algorithm that panics, as a bug would make it, with the shards locked.
type faulty struct {
	algo.Algorithm
	inWait, inAdd bool
}

func (f *faulty) Wait(r table.Ref, l *algo.Limit, c algo.Cost) time.Duration {
	if f.inWait {
		panic("a bug")
	}
	return f.Algorithm.Wait(r, l, c)
}

func (f *faulty) Add(r table.Ref, l *algo.Limit, c algo.Cost) {
	if f.inAdd {
		panic("a bug")
	}
	f.Algorithm.Add(r, l, c)
}

func panics(f func()) (did bool) {
	defer func() { did = recover() != nil }()
	f()
	return false
}

// A lock that stays held makes this test hang.
func TestAPanicUnderTheLocksFailsOneRequest(t *testing.T) {
	r := newRig(t, "rule client { sliding_log 3/1m } rule site { key global; token_bucket 100/1m } rule errors { sliding_log 9/1m; count_status 500 }")
	admitted := r.answers(from(1), engine.Allow, 0)
	for name, c := range map[string]struct {
		fault faulty
		act   func()
	}{
		"looking":    {faulty{inWait: true}, func() { r.send(from(1)) }},
		"counting":   {faulty{inAdd: true}, func() { r.send(from(1)) }},
		"observing":  {faulty{inAdd: true}, func() { r.p.Observe(&admitted.Receipt, nil, engine.Response{Status: 500, Latency: -1}) }},
		"explaining": {faulty{inWait: true}, func() { r.p.Explain(address(1)) }},
	} {
		for counter := range r.Counters() {
			counter.Algorithm = &faulty{counter.Algorithm, c.fault.inWait, c.fault.inAdd}
		}
		if !panics(c.act) {
			t.Errorf("%s did not panic", name)
		}
		for counter := range r.Counters() {
			counter.Algorithm = counter.Algorithm.(*faulty).Algorithm
		}
	}
	r.admits(from(1), 5, 2)
}
