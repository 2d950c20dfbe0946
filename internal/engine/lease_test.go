package engine_test

import (
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/limits/algo"
)

// begin returns the decision on a request that is in flight until its Place is left.
func (r *rig) begin(want engine.Verdict) *engine.Decision {
	r.t.Helper()
	req, d := from(1), &engine.Decision{Place: new(engine.Place)}
	if r.p.Decide(&req, d); d.Verdict != want {
		r.t.Fatalf("got %v by %q, want %v", d.Verdict, d.Rule, want)
	}
	return d
}

// handOver returns the receipt of a request that goes on in a proxy.
func (r *rig) handOver() string {
	r.t.Helper()
	d := r.begin(engine.Allow)
	defer d.Place.Leave()
	return string(d.Place.Append(d.Receipt.Append(nil)))
}

func (r *rig) report(text string, pending bool) {
	r.t.Helper()
	var receipt engine.Receipt
	if err := receipt.Parse(text); err != nil {
		r.t.Fatal(err)
	}
	r.p.Observe(&receipt, nil, engine.Response{Status: 200, Pending: pending})
}

func (r *rig) inFlight(want int) {
	r.t.Helper()
	if got := r.p.Explain(address(1)).Rules[0].Used; got != want {
		r.t.Fatalf("%d are in flight, want %d", got, want)
	}
}

func TestALeaseOutlastsTheHeaderAnyTimeAndAReload(t *testing.T) {
	r := newRig(t, "rule a { concurrency 1 }")
	d := r.begin(engine.Allow)
	r.p.Observe(&d.Receipt, d.Place, engine.Response{Status: 200})
	r.pass(60 * 24 * time.Hour)
	r.begin(engine.Reject).Place.Leave()
	r.load("rule a { concurrency 3; cost 2 }")
	r.begin(engine.Allow)
	r.inFlight(3)
	d.Place.Leave()
	r.inFlight(2)
}

func TestADecisionWithoutAPlaceTakesNoLease(t *testing.T) {
	r := newRig(t, "rule a { concurrency 1 }")
	r.admits(from(1), 3, 3)
	r.begin(engine.Allow)
	r.answers(from(1), engine.Reject, time.Second)
}

func TestAShadowRuleReportsConcurrencyAndEndsItsLeases(t *testing.T) {
	r := newRig(t, "rule a { concurrency 1; shadow }")
	first, second := r.begin(engine.Allow), r.begin(engine.Allow)
	if first.Shadow != engine.Allow || second.Shadow != engine.Reject {
		t.Errorf("the shadow verdicts are %v and %v", first.Shadow, second.Shadow)
	}
	second.Place.Leave()
	r.inFlight(1)
	first.Place.Leave()
	r.inFlight(0)
}

func TestReportsKeepALeaseAndALostOneEndsItAfterATerm(t *testing.T) {
	r := newRig(t, "rule a { concurrency 2 }")
	stream, lost := r.handOver(), r.handOver()
	r.begin(engine.Reject)
	r.report(lost, true)
	for range algo.LeaseTerm / time.Second {
		r.report(stream, true)
		r.inFlight(2)
		r.pass(time.Second)
	}
	r.inFlight(1)
	r.report(stream, false)
	r.inFlight(0)

	// A proxy that reports progress would have done so by now.
	r.handOver()
	r.pass(3 * time.Second)
	r.inFlight(0)
}

func TestAProxyThatReportsOnlyAtTheEndGetsAWholeTerm(t *testing.T) {
	r := newRig(t, "rule a { concurrency 1 }")
	r.report(r.handOver(), false)
	r.handOver()
	r.pass(algo.LeaseTerm - time.Second)
	r.begin(engine.Reject)
	r.pass(time.Second)
	r.begin(engine.Allow)
}

func TestAProxyThatNeverReportsIsNotLimited(t *testing.T) {
	r := newRig(t, "rule a { concurrency 1 }")
	r.handOver()
	r.pass(3 * time.Second)
	var last string
	for range 10 {
		last = r.handOver()
	}
	r.report(last, false)
	r.handOver()
	r.begin(engine.Reject)
	if events := r.eventsOf(engine.EventLeasesUnreported); len(events) != 2 || !events[0].On || events[1].On {
		t.Errorf("got the events %+v", events)
	}
}

func TestReportsThatAreSpreadOverNodesSuspendTheLimit(t *testing.T) {
	const policy = "rule a { concurrency 1 }"
	r, other := newRig(t, policy), newRig(t, policy)
	r.pass(time.Second)
	other.pass(time.Second)
	r.report(r.handOver(), false)
	r.report(other.handOver(), false)
	for range 10 {
		r.report(r.handOver(), false)
		r.handOver()
	}
	r.pass(algo.LeaseTerm)
	r.report(r.handOver(), false)
	r.handOver()
	r.begin(engine.Reject)
}

func TestAStreamCountsAgainAfterARestart(t *testing.T) {
	const policy = "rule a { concurrency 1 }"
	stream, restarted := newRig(t, policy).handOver(), newRig(t, policy)
	restarted.report(stream, true)
	restarted.begin(engine.Reject)
	restarted.report(stream, false)
	restarted.begin(engine.Allow)
}

func TestTheTextOfALeaseIsRead(t *testing.T) {
	r := newRig(t, "rule a { concurrency 20 }")
	var id string
	for c := range r.Counters() {
		id = c.ID()
	}
	r.report("2;@"+id+"-abcd00000001-c-713fb314,10.0.0.1", true)
	r.inFlight(12)
	for _, lease := range []string{"", "-1-1", "-0-1-1", "-1-0-1", "-1-1-0", "-1-ffff-1", "-1000000000000-1-1", "-1-1-1-1"} {
		if new(engine.Receipt).Parse("2;@"+id+lease+",10.0.0.1") == nil {
			t.Errorf("%q was read", lease)
		}
	}
}

func TestARequestThatProtectShedsTakesNoLease(t *testing.T) {
	r := newRig(t, "protect { max_concurrency 1; queue 1ms } rule a { concurrency 5 }")
	r.begin(engine.Allow)
	for range 5 {
		req, d := from(1), &engine.Decision{Place: new(engine.Place)}
		if r.p.Decide(&req, d); d.Verdict == engine.Delay {
			_ = r.p.Hold(t.Context(), &req, d)
		}
		if !d.Verdict.Refuses() {
			t.Fatalf("got %v", d.Verdict)
		}
	}
	r.inFlight(1)
}

func TestClientsThatKeepToTheLimitAreNotRefusedForRequestsThatAreOver(t *testing.T) {
	const limit = 4
	r := newRig(t, "")
	r.Engine = engine.New(engine.Options{Grace: time.Hour})
	r.load("rule a { concurrency 4 }")
	var clients, ending sync.WaitGroup
	var counted atomic.Int32
	for range limit {
		clients.Go(func() {
			for range 200 {
				req, d := get(1), &engine.Decision{Place: new(engine.Place)}
				if r.p.Decide(&req, d); d.Verdict != engine.Allow || counted.Add(1) > limit {
					t.Errorf("got %v with %d in flight", d.Verdict, counted.Load())
					return
				}
				ending.Go(func() { // after the client has moved on
					runtime.Gosched()
					counted.Add(-1)
					d.Place.Leave()
				})
			}
		})
	}
	clients.Wait()
	ending.Wait()
	r.inFlight(0)
}
