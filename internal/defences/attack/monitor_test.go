package attack

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/ccguard/ccguard/internal/language/config"
)

// A rig is a monitor on a clock that the test moves.
type rig struct {
	*Monitor
	t   *testing.T
	now int64
	cpu float64
}

func newRig(t *testing.T, signals config.UnderAttack) *rig {
	r := &rig{t: t, now: int64(1_900_000_020 * time.Second)}
	signals.Calm = config.Duration(20 * time.Second)
	r.Monitor = New(signals, 20, func() float64 { return r.cpu }, r.now)
	r.Advance(r.now)
	return r
}

// run calls act once a Tick.
func (r *rig) run(d time.Duration, act func()) {
	for range d / Tick {
		act()
		r.now += int64(Tick)
		r.Advance(r.now)
	}
}

func (r *rig) says(signal string) {
	r.t.Helper()
	if r.Signal() != signal || r.On() != (signal != "") {
		r.t.Fatalf("the state is %v by %q, want %q", r.On(), r.Signal(), signal)
	}
}

func idle() {}

func (r *rig) refuse(n int) {
	for range n {
		r.Request(r.now, 0)
		r.Decided(true)
	}
}

func TestTheRequestThatIsOneTooManyStartsTheState(t *testing.T) {
	r := newRig(t, config.UnderAttack{Requests: config.Rate{Count: 100, Window: 2 * time.Second}})
	for i := range 101 {
		if r.now += int64(10 * time.Millisecond); r.Request(r.now, 0) != (i == 100) {
			t.Fatalf("request %d was wrong about the change", i+1)
		}
	}
	r.run(time.Minute, func() {
		for range 15 {
			r.Request(r.now, 0)
		}
	})
	r.says("requests")
	r.run(19*time.Second, idle)
	r.says("requests")
	r.run(2*time.Second, idle)
	r.says("")
}

func TestEachSignalStartsTheStateOnlyPastItsValue(t *testing.T) {
	responses := func(r *rig, bad, status int, latency time.Duration) {
		for i := range 100 {
			if i < bad {
				r.Response(status, latency)
			} else {
				r.Response(200, 0)
			}
		}
	}
	for signal, c := range map[string]struct {
		signals     config.UnderAttack
		under, over int
		act         func(r *rig, n int)
	}{
		"errors":  {config.UnderAttack{Errors: 25}, 25, 30, func(r *rig, n int) { responses(r, n, 502, 0) }},
		"latency": {config.UnderAttack{Latency: config.Duration(time.Second)}, 10, 15, func(r *rig, n int) { responses(r, n, 200, time.Minute) }},
		"cpu":     {config.UnderAttack{CPU: 80}, 80, 81, func(r *rig, n int) { r.cpu = float64(n) }},
		"clients": {config.UnderAttack{Clients: config.Rate{Count: 500, Window: time.Minute}}, 450, 550, func(r *rig, n int) {
			for random := rand.NewPCG(1, 2); n > 0; n-- {
				r.Request(r.now, random.Uint64())
			}
		}},
	} {
		r := newRig(t, c.signals)
		r.run(5*time.Second, func() { c.act(r, c.under) })
		r.says("")
		r.run(time.Second, func() { c.act(r, c.over) })
		r.says(signal)
	}
}

func TestAFewFailuresStartNothing(t *testing.T) {
	r := newRig(t, config.UnderAttack{Errors: 25})
	r.run((minResponses-1)*Tick, func() { r.Response(500, -1) })
	r.says("")
	r.run(Tick, func() { r.Response(500, -1) })
	r.says("errors")
}

func TestRefusalsKeepTheStateOnWhileLimitsRecover(t *testing.T) {
	r := newRig(t, config.UnderAttack{CPU: 80})
	r.cpu = 100
	for _, want := range []int{75, 56, 42, 31, 23, 20, 20} {
		if r.run(time.Second, idle); r.Percent() != want {
			t.Fatalf("limits are at %d%%, want %d%%", r.Percent(), want)
		}
	}
	r.cpu = 0
	r.run(time.Minute, func() { r.refuse(2) })
	if r.says("cpu"); r.Percent() != 100 {
		t.Errorf("limits are at %d%%", r.Percent())
	}
	r.run(time.Minute, func() { r.Decided(false) })
	r.says("")
}

func TestLittleLoadDoesNotKeepTheStateOn(t *testing.T) {
	for name, load := range map[string]func(*rig){
		"three refusals now and then": func(r *rig) { r.refuse(3); r.run(15*time.Second, idle) },
		"a burst now and then":        func(r *rig) { r.refuse(500); r.run(15*time.Second, idle) },
		"a trickle":                   func(r *rig) { r.run(15*time.Second, func() { r.refuse(10) }) },
		"a shed request a second": func(r *rig) {
			for range 15 {
				r.Overload(r.now)
				r.run(time.Second, idle)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, config.UnderAttack{Requests: config.Rate{Count: 1000, Window: time.Second}})
			r.refuse(1001)
			load(r)
			r.says("requests")
			load(r)
			r.says("")
		})
	}
}

func TestOverloadTakesTwentyShedRequests(t *testing.T) {
	r := newRig(t, config.UnderAttack{})
	shed := func() { r.Overload(r.now) }
	r.run((minShed-1)*Tick, shed)
	r.says("")
	r.run(time.Minute, shed)
	r.says("overload")
	r.run(22*time.Second, idle)
	r.says("")
}
