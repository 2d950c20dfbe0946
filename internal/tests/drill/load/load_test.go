package load

import (
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"
)

func named(name string) Scenario {
	return *Scenarios[slices.IndexFunc(Scenarios, func(s *Scenario) bool { return s.Name == name })]
}

// justMeeting returns a result that is on the edge of every target.
func justMeeting(s Scenario) *Result {
	served := func() tallies {
		return tallies{API: {990, 1000}, Forms: {9, 10}, Returning: {990, 990}, Newcomer: {95, 100}, Poll: {99, 100}, Scriptless: {95, 100}, SearchEngine: {95, 100}}
	}
	times := medians{100 * time.Millisecond, 400 * time.Millisecond}
	r := &Result{
		Scenario: &s, Bare: &Result{sent: 90, event: served()}, sent: 90, useful: 80,
		event: served(), first: served(), last: served(), pages: times, calls: times,
		room: roomFigures{Tally{90, 100}, Tally{90, 100}, Tally{95, 100}},
	}
	if s.lineUp > 0 {
		r.event[Crowd] = Tally{99, 100}
	}
	return r
}

func TestEachTargetCanBeMissed(t *testing.T) {
	for _, c := range []struct {
		scenario string
		target   Target
		spoil    func(*Result)
	}{
		{"search", LoadSent, func(r *Result) { r.sent-- }},
		{"search", KnownServed, func(r *Result) { r.event[Returning] = Tally{} }},
		{"search", WorstKind, func(r *Result) { r.event[Forms] = Tally{8, 10} }},
		{"search", NewServed, func(r *Result) { r.event[Newcomer] = Tally{94, 100} }},
		{"10,000 solvers", NewServed, func(r *Result) { r.event[Newcomer] = Tally{49, 100} }},
		{"search", LongServed, func(r *Result) { r.event[Poll] = Tally{} }},
		{"search", PageMedian, func(r *Result) { r.pages.event += time.Millisecond }},
		{"search", CallMedian, func(r *Result) { r.calls.event += time.Millisecond }},
		{"search", RefusedAfter, func(r *Result) { r.refusedAfter++ }},
		{"search", UsersBanned, func(r *Result) { r.banned++ }},
		{"crowd", UsefulTime, func(r *Result) { r.useful-- }},
		{"peace", RefusedInPeace, func(r *Result) { r.refusedInPeace++ }},
		{"peace", HeldInPeace, func(r *Result) { r.heldInPeace++ }},
		{"growth", BareLoadSent, func(r *Result) { r.Bare.sent-- }},
		{"growth", BelowBare, func(r *Result) { r.event[Poll] = Tally{96, 100} }},
		{"growth", Challenged, func(r *Result) { r.challenged = Tally{2, 100} }},
		{"search", KnownStretch, func(r *Result) { r.stretches = []tallies{{API: {96, 100}, Newcomer: {1, 1}}} }},
		{"search", NewStretch, func(r *Result) { r.stretches = []tallies{{API: {1, 1}, Newcomer: {92, 100}}} }},
		{"crowd in line", CrowdServed, func(r *Result) { r.event[Crowd] = Tally{98, 100} }},
		{"crowd in line", InOrder, func(r *Result) { r.room.inOrder.Good-- }},
		{"crowd in line", WellEstimated, func(r *Result) { r.room.estimated.Good-- }},
		{"crowd in line", VisitsFinished, func(r *Result) { r.room.finished.Good-- }},
		{"no scripts", ScriptlessServed, func(r *Result) { r.event[Scriptless] = Tally{94, 100} }},
		{"search", EngineServed, func(r *Result) { r.Scenario, r.event[SearchEngine] = r.Scenario.Crawled(), Tally{94, 100} }},
		{"ten minutes", LastMinute, func(r *Result) { r.last[Newcomer] = Tally{92, 100} }},
	} {
		r := justMeeting(named(c.scenario))
		if misses := r.Misses(); len(misses) > 0 {
			t.Fatalf("%s, unspoilt: %v", c.scenario, misses)
		}
		c.spoil(r)
		if misses := r.Misses(); len(misses) != 1 || misses[0].Target != c.target {
			t.Errorf("%s: missed %v, want %s", c.scenario, misses, c.target)
		}
	}
}

func TestAMissRegressesPastItsListedFigureOrItsTarget(t *testing.T) {
	listedMisses[listedMiss{"listed", InProcess, NewServed}] = 64
	for _, c := range []struct {
		scenario string
		door     Door
		miss     Miss
		want     bool
	}{
		{"listed", InProcess, Miss{NewServed, 60, 95, 0}, false},
		{"listed", InProcess, Miss{NewServed, 57, 95, 0}, true},
		{"listed", ByReceipt, Miss{NewServed, 64, 95, 0}, true},
		{"other", InProcess, Miss{KnownServed, 98.5, 99, 0}, false},
		{"other", InProcess, Miss{KnownServed, 97.9, 99, 0}, true},
		{"other", InProcess, Miss{WorstKind, 96, 99, 50}, false},
		{"other", InProcess, Miss{WorstKind, 96, 99, 500}, true},
		{"other", InProcess, Miss{UsersBanned, 1, 0, 0}, true},
		{"other", InProcess, Miss{PageMedian, 600, 400, 0}, true},
	} {
		if got := c.miss.Regressed(c.scenario, c.door); got != c.want {
			t.Errorf("%+v: got %t", c, got)
		}
	}
}

func TestEveryRoundCountsInAMean(t *testing.T) {
	got := Mean([][]Miss{{{NewServed, 65, 95, 200}}, nil, {{RefusedAfter, 12, 0, 0}, {NewServed, 80, 95, 200}}})
	if want := []Miss{{NewServed, 80, 95, 200}, {RefusedAfter, 4, 0, 0}}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestNoTwoClientsShareAnAddress(t *testing.T) {
	seen := map[netip.Addr]bool{}
	for n := range 50_000 {
		for _, address := range []netip.Addr{userAddress(n), botAddress(n)} {
			if seen[address] {
				t.Fatalf("%v is given twice", address)
			}
			seen[address] = true
		}
	}
}

func TestRulesGainReservesOnlyInsideProtect(t *testing.T) {
	for body, reserves := range map[string]int{
		"# protect\n":                    0,
		"\tprotect # no numbers\n":       2,
		"\tprotect {\n\t\tshadow\n\t}\n": 2,
	} {
		got := Rules("policy default {\n" + body + "}\n")
		if strings.Count(got, "reserve") != reserves || strings.Count(got, "difficulty 4") != 1 || strings.Count(got, "{") != strings.Count(got, "}") {
			t.Errorf("%q became %q", body, got)
		}
	}
}
