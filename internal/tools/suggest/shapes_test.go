//go:build !race

// These replay much traffic on one goroutine, which the race detector would only slow.

package suggest

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/requests/key"
	"github.com/ccguard/ccguard/internal/tools/accesslog"
)

var sites = map[string]func(*traffic){
	"blog":      func(tr *traffic) { tr.readers(100, 30, 0, 6*hour); tr.robots(1000, 6*hour) },
	"quiet":     func(tr *traffic) { tr.readers(2, 104, 0, 6*hour); tr.robots(20, 6*hour) },
	"gallery":   func(tr *traffic) { tr.readers(100, 10, 0, 6*hour); tr.readers(1, 800, 0, 6*hour) },
	"short log": func(tr *traffic) { tr.readers(100, 30, 0, 1200) },
	"office":    func(tr *traffic) { tr.robots(100, 24*hour); tr.readers(300, 8, 9*hour, 14*hour) },
	"REST": func(tr *traffic) {
		tr.robots(500, 4*hour)
		tr.run(script{clients: 6, to: 4 * hour, perPeriod: 50, endpoint: "PUT /items/%d"})
	},
	"GraphQL": func(tr *traffic) {
		for from := 0; from < 2*hour; from += 120 {
			tr.run(script{clients: 1, from: from, to: from + 600, perPeriod: 50, endpoint: "POST /graphql"})
		}
	},
}

var attacks = map[string]script{
	"flood":            {clients: 1, from: 600, to: 660, perPeriod: 30000, endpoint: "GET /"},
	"guessing":         {clients: 4, from: 0, to: 1200, perPeriod: 400, endpoint: "POST //login"},
	"guessing all day": {clients: 2, from: 0, to: 6 * hour, perPeriod: 60, endpoint: "POST /session", status: 401},
	"scanner":          {clients: 2, from: 600, to: 900, perPeriod: 2000, endpoint: "GET /%d.php", status: 404},
	"crawler":          {clients: 1, from: 600, to: 1200, perPeriod: 4000, endpoint: "GET /article/%d"},
}

// Each attack must lose most of its requests, and raise no limit.
func TestRulesSpareVisitorsAndStopAttacks(t *testing.T) {
	for siteName, site := range sites {
		t.Run(siteName, func(t *testing.T) {
			calm := newTraffic(1)
			site(calm)
			s, calmRules := suggestFor(t, calm)
			tomorrow := newTraffic(2)
			site(tomorrow)
			if honest, _ := refusals(t, tomorrow, calmRules); honest > 0 || len(calmRules.Policies[0].Rules) != 5 {
				t.Errorf("another day's visitors get %d refusals from\n%s", honest, s.File)
			}
			for name, attack := range attacks {
				tr := newTraffic(1)
				site(tr)
				attack.attack = true
				tr.run(attack)
				s, rules := suggestFor(t, tr)
				honest, percent := refusals(t, tr, rules)
				if honest > 0 || percent <= 50 || raised(calmRules, rules) {
					t.Errorf("%s: %d honest requests and %d%% of the attack are refused by\n%s", name, honest, percent, s.File)
				}
			}
		})
	}
}

// raised allows for the attack moving the start of the log, and so of its periods.
func raised(calm, attacked *config.Config) bool {
	for i, r := range calm.Policies[0].Rules {
		if 2*attacked.Policies[0].Rules[i].Rate.Count > 3*r.Rate.Count {
			return true
		}
	}
	return false
}

func TestABotnetThatOutnumbersTheVisitorsTeachesNothing(t *testing.T) {
	for name, botnet := range map[string]script{
		"sudden, with varied pages": {clients: 60, from: 2 * hour, to: 2*hour + 600, perPeriod: 200, endpoint: "GET /article/%d"},
		"throughout the log":        {clients: 10, to: 4 * hour, perPeriod: 50, endpoint: "POST /login"},
	} {
		tr := newTraffic(1)
		tr.readers(8, 30, 0, 4*hour)
		tr.robots(60, 4*hour)
		botnet.attack = true
		tr.run(botnet)
		s, cfg := suggestFor(t, tr)
		if rules := cfg.Policies[0].Rules; rules[2].Rate.Count != pagesFloor || rules[3].Rate.Count != writesFloor || !strings.Contains(s.File, "Not learnt from") {
			t.Errorf("%s:\n%s", name, s.File)
		}
	}
}

func TestTheSampleIsBoundedAndKeepsQuietPeriods(t *testing.T) {
	var s survey
	e := accesslog.Entry{Time: time.Unix(1759276800, 0)}
	for _, clients := range []int{100, 3 * sampleSize, sampleSize} {
		for i := range clients {
			s.add(key.FromDigest([16]byte{byte(i), byte(i >> 8)}), "", &e, "/")
		}
		e.Time = e.Time.Add(period)
	}
	s.endPeriod()
	quiet := slices.DeleteFunc(slices.Clone(s.others), func(v *visit) bool { return v.period != 0 })
	if len(s.others) >= 2*sampleSize || len(quiet) != 100 || s.crowds[1] < 29*sampleSize/10 {
		t.Errorf("%d visits, %d of the quiet period, crowds %v", len(s.others), len(quiet), s.crowds)
	}
}
