package engine_test

import (
	"cmp"
	"slices"
	"testing"
	"time"

	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/stats/traffic"
)

// traffic sends perSecond requests, each from a new client, to an origin whose
// latency depends on how many it got in the second before. It returns that number for the last second.
func (r *rig) traffic(seconds, perSecond int, origin func(load int) (int, time.Duration)) (load int) {
	for range seconds {
		admitted := 0
		for i := range perSecond {
			if d := r.send(from(int(r.now.Unix()%1000)*perSecond + i)); !d.Verdict.Refuses() {
				admitted++
				status, latency := origin(load)
				r.p.Observe(&d.Receipt, nil, engine.Response{Status: status, Latency: latency})
			}
			r.pass(time.Second / time.Duration(perSecond))
		}
		load = admitted
	}
	return load
}

func steady(status int, latency time.Duration) func(int) (int, time.Duration) {
	return func(int) (int, time.Duration) { return status, latency }
}

var healthy = steady(200, time.Millisecond)

func (r *rig) changes(want int) {
	r.t.Helper()
	if events := r.eventsOf(engine.EventAttack); len(events) != want || r.p.Stats().UnderAttack != (want%2 == 1) {
		r.t.Fatalf("want %d changes of state, got %+v", want, events)
	}
}

func TestEachSignalStartsTheStateAndCalmEndsIt(t *testing.T) {
	for signal, provoke := range map[string]func(*rig){
		"requests 100/s": func(r *rig) { r.admitted(from(1), 101) },
		"clients 500/5s": func(r *rig) { r.traffic(4, 200, healthy) },
		"latency 500ms":  func(r *rig) { r.traffic(1, 50, steady(200, time.Second)) },
		"errors 20%":     func(r *rig) { r.traffic(1, 50, steady(503, 0)) },
		"cpu 80%":        func(r *rig) { r.cpu = 81; r.traffic(1, 50, healthy); r.cpu = 80 },
	} {
		r := newRig(t, "under_attack { "+signal+"; calm 30s } rule r { sliding_window 1000/s; when under_attack }")
		r.traffic(20, 50, healthy)
		r.changes(0)
		provoke(r)
		r.changes(1)
		r.traffic(29, 50, healthy)
		r.changes(1)
		r.traffic(8, 50, healthy)
		r.changes(2)
		if got := r.eventsOf(engine.EventAttack)[0].Signal; got != signal[:len(got)] || got == "" {
			t.Errorf("%s: the event names %q", signal, got)
		}
	}
}

func TestAFewBadResponsesAreNoAttack(t *testing.T) {
	r := newRig(t, "under_attack { latency 100ms; errors 5% } rule r { sliding_window 1000/s; when under_attack }")
	r.traffic(60, 1, steady(500, time.Minute))
	r.changes(0)
}

func TestADefenceThatWorksDoesNotSwitchItselfOff(t *testing.T) {
	r := newRig(t, "under_attack { latency 200ms; calm 10s } rule site { key global; sliding_window 50/s; when under_attack }")
	origin := func(load int) (int, time.Duration) { return 200, time.Duration(load) * time.Millisecond }
	if load := r.traffic(120, 500, origin); load > 50 {
		t.Errorf("the origin gets %d a second", load)
	}
	r.changes(1)
	r.load("under_attack { latency 300ms; calm 10s } rule site { key global; sliding_window 50/s; when under_attack }")
	r.traffic(20, 500, origin)
	r.changes(1)
	r.pass(21 * time.Second)
	r.Maintain()
	r.changes(2)
}

func TestASlowOriginTightensTheLimitAndItRecovers(t *testing.T) {
	r := newRig(t, "under_attack { latency 200ms } rule site { key global; sliding_window 200/s; adaptive 20% }")
	limit := func() int { return r.p.Stats().Rules[1].Limit }
	previous := limit()
	for range 2 {
		if r.traffic(1, 250, steady(200, time.Second)); limit() > previous {
			t.Fatalf("the limit rose to %d", limit())
		}
		previous = limit()
	}
	if load := r.traffic(20, 250, steady(200, time.Second)); previous == 200 || limit() != 40 || load > 40 {
		t.Fatalf("the limit went from %d to %d, and admits %d", previous, limit(), load)
	}
	if r.traffic(6, 250, healthy); limit() == 40 || limit() == 200 {
		t.Fatalf("the limit is %d, not on its way up", limit())
	}
	if r.traffic(20, 250, healthy); limit() != 200 {
		t.Fatalf("the limit came back to %d", limit())
	}
}

func TestWhenUnderAttackCountsInPeace(t *testing.T) {
	for _, algorithm := range algorithms {
		r := newRig(t, "rule r { "+algorithm+" 5/1m; when under_attack }")
		r.admits(from(1), 5, 5)
		r.pass(50 * time.Second)
		r.admits(from(1), 300, 300)
		r.pass(11 * time.Second)
		if err := r.SetAttack("", engine.On, false); err != nil {
			t.Fatal(err)
		}
		r.admits(from(1), 1, 0)
		r.admits(from(2), 9, 5)
	}
}

func TestTopFindsHeavyClientsAmongAFlood(t *testing.T) {
	r := newRig(t, "rule r { sliding_window 100/1m }")
	for i := range 100_000 {
		r.pass(100 * time.Microsecond)
		r.send(from(10 + i))
		if i%10 == 0 {
			r.send(get(1, "User-Agent", "bot"))
		}
	}
	c := slices.MaxFunc(r.p.Top(traffic.ByClient).Entries, func(a, b traffic.Entry) int { return cmp.Compare(a.Requests, b.Requests) })
	if c.Value != "10.0.0.1" || c.Refused < 7000 || c.Requests > 13000 || c.UserAgent != "bot" || c.Path != "/" {
		t.Errorf("the top client is %+v, want 10.0.0.1 with about 10,000", c)
	}
	if n := r.p.Stats().Clients; n < 85_000 || n > 115_000 {
		t.Errorf("%d distinct clients, want about 100,000", n)
	}
	if n := len(r.eventsOf(engine.EventRefused)); n != 10 {
		t.Errorf("%d refusals were reported in ten seconds", n)
	}
	r.pass(2 * time.Minute)
	r.Maintain()
	r.admits(from(2), 3, 3)
	if byRequests := r.p.Top(traffic.ByClient).Entries; len(byRequests) != 1 || byRequests[0].Requests != 3 || r.p.Stats().Clients != 1 {
		t.Errorf("after the flood the top is %+v, of %d clients", byRequests, r.p.Stats().Clients)
	}
}

func TestDeniedAndBannedClientsCannotStartTheState(t *testing.T) {
	r := newRig(t, "deny 10.0.0.1; under_attack { requests 100/s } rule r { sliding_log 1/s; ban 1h { after 1 } }")
	r.admits(from(1), 200, 0)
	r.admits(from(2), 200, 1)
	r.changes(0)
}

func TestAnAdaptiveQueueStillRefusesAtItsFloor(t *testing.T) {
	r := newRig(t, "rule r { leaky_bucket 5/s { queue 5s }; adaptive 10% }")
	if err := r.SetAttack("", engine.On, false); err != nil {
		t.Fatal(err)
	}
	r.admits(from(1), 100, 6)
}

func TestAShadowsFloorDoesNotSlowARealLimitsRecovery(t *testing.T) {
	r := newRig(t, "under_attack { cpu 50% } rule real { sliding_window 100/s; adaptive 80% } rule trial { shadow; sliding_window 100/s; adaptive 1% }")
	r.cpu = 90
	r.traffic(30, 10, healthy)
	r.cpu = 0
	if r.traffic(6, 10, healthy); r.p.Stats().Rules[1].Limit != 100 {
		t.Errorf("the limit is %d", r.p.Stats().Rules[1].Limit)
	}
}
