//go:build !race

// These replay much traffic on one goroutine, which the race detector would only slow.

package suggest

import (
	"testing"

	"github.com/ccguard/ccguard/internal/config"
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
