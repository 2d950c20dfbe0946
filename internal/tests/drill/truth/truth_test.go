package truth

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/ccguard/ccguard/internal/node/admin"
	"github.com/ccguard/ccguard/internal/node/incidents"
	"github.com/ccguard/ccguard/internal/stats/health"
	"github.com/ccguard/ccguard/internal/tests/drill/load"
)

var start = time.Unix(1000, 0)

func read(answered, failed uint64, good, total int) reading {
	return reading{start, load.Tally{Good: good, Total: total}, health.Counts{Answered: answered, Failed: failed}, health.Busy, true}
}

func TestOnlyKnownClientsWholeAndGoodAnswersCount(t *testing.T) {
	w, later := New(""), start.Add(knownAfter)
	w.Saw("known", start, 200, nil)
	w.Saw("known", later.Add(-1), 200, nil)
	w.Saw("refused", start, 429, nil)
	w.Saw("refused", later, 429, nil)
	w.Saw("known", later, 302, nil)
	w.Saw("known", later, 429, nil)
	w.Saw("known", later, 200, context.DeadlineExceeded)
	w.Forget()
	w.Saw("known", later, 503, nil)
	if want := (load.Tally{Good: 1, Total: 3}); w.seen != want {
		t.Errorf("got %v, want %v", w.seen, want)
	}
}

func TestSharesMayDifferByThreePoints(t *testing.T) {
	peace := read(500, 0, 400, 400)
	for name, c := range map[string]struct {
		readings []reading
		misses   int
	}{
		"the same":          {[]reading{peace, read(550, 50, 450, 500)}, 0},
		"3 points apart":    {[]reading{peace, read(600, 0, 497, 500)}, 0},
		"too good":          {[]reading{peace, read(600, 0, 496, 500)}, 1},
		"too bad":           {[]reading{peace, read(596, 4, 500, 500)}, 1},
		"nothing reported":  {[]reading{peace, read(500, 0, 500, 500)}, 1},
		"nothing seen":      {[]reading{peace, peace}, 1},
		"no answer":         {[]reading{{}, {}}, 1},
		"without protect":   {[]reading{{state: health.Unguarded}, {state: health.Unguarded}}, 0},
		"across a restart":  {[]reading{peace, read(10, 0, 410, 500), read(110, 0, 510, 600)}, 0},
		"a restart's pause": {[]reading{peace, {}, read(10, 0, 410, 500), read(110, 0, 510, 600)}, 0},
	} {
		if got := compare(c.readings, nil, true); len(got.Misses) != c.misses {
			t.Errorf("%s: %q with %v", name, got.Misses, got.Figures())
		}
	}
}

func TestAnAttackThatWasNoneIsAMiss(t *testing.T) {
	for _, c := range []struct {
		first, last incidents.Kind
		at          time.Duration
		attack      bool
		want        string
	}{
		{incidents.Attack, incidents.Attack, 0, true, "[attack] 0"},
		{incidents.Attack, incidents.Attack, -5 * time.Second, true, "[attack] 1"},
		{incidents.Attack, incidents.Crowd, 0, false, "[attack → crowd] 1"},
		{incidents.Outage, incidents.Outage, 0, false, "[outage] 0"},
	} {
		list := []admin.Incident{{Incident: incidents.Incident{FirstKind: c.first, Kind: c.last, Start: start.Add(c.at)}}}
		if got := compare([]reading{read(0, 0, 0, 0), read(9, 0, 9, 9)}, list, c.attack); fmt.Sprint(got.incidents, len(got.Misses)) != c.want {
			t.Errorf("%+v: got %q and %q", c, got.incidents, got.Misses)
		}
	}
}

func TestTheHealthMayBeWrongForTenSeconds(t *testing.T) {
	for _, c := range []struct {
		state         health.State
		lost, seconds int
		misses        int
	}{
		{health.Busy, 0, 30, 0}, {health.Busy, 5, 30, 0}, {health.Busy, 20, 10, 0}, {health.Busy, 20, 11, 1},
		{health.Down, 100, 30, 0}, {health.Suffering, 5, 30, 0}, {health.Suffering, 0, 10, 0}, {health.Suffering, 0, 11, 1},
	} {
		var readings []reading
		for i := range c.seconds + 1 {
			r := read(uint64(i*(100-c.lost)), uint64(i*c.lost), i*(100-c.lost), i*100)
			r.state = c.state
			readings = append(readings, r)
		}
		if got := compare(readings, nil, true); len(got.Misses) != c.misses {
			t.Errorf("%+v: got %q", c, got.Misses)
		}
	}
}
