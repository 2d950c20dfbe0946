package suggest

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/ccguard/ccguard/internal/requests/key"
)

const (
	// headroom multiplies the busiest ordinary visit: tomorrow differs from the
	// log, people share addresses, and a burst may straddle two periods.
	headroom = 3
	// maxTargets is the most endpoints that get a rule of their own.
	maxTargets = 3
	// visitsPerStray is how many visits a client needs, for each that strays, to be a regular.
	visitsPerStray = 5
)

// The least limits, for logs that show little. Each is explained in the file.
const (
	spikeFloor     = 300
	sustainedFloor = 3000
	pagesFloor     = 300
	writesFloor    = 60
	missesFloor    = 60
	targetFloor    = 20
)

// limit is a number in a rule, and what it rests on.
type limit struct {
	value, floor int
	// seen is the count of the busiest ordinary visit.
	seen int
	// over has the busiest visit of each client that went past value, busiest first.
	over []excess
}

// excess is a visit that went past a limit.
type excess struct {
	*visit
	count int
}

// target is an endpoint that was hammered with writes.
type target struct {
	endpoint string
	// requests is how many the hammering visits sent, and failed how many of those failed.
	requests, failed int
	// own is how many of them the site seems to have sent to itself.
	own   int
	limit limit
}

// stray is the busiest visit of a client that strayed.
type stray struct {
	*visit
	reason string
}

// lesson is what the log teaches.
type lesson struct {
	all, ordinary []*visit
	periods       int
	surges        int
	// strays are busiest first.
	strays []stray

	spike, sustained, pages, writes, misses limit
	targets                                 []target
	// jobs are the endpoints that the site itself hammers.
	jobs []string
}

func learn(s *survey) *lesson {
	l := &lesson{all: slices.Concat(s.others, s.hammering), periods: len(s.crowds)}
	surges := s.surges()
	for _, surge := range surges {
		if surge {
			l.surges++
		}
	}
	attacks := slices.DeleteFunc(slices.Clone(s.hammering), habitual(s.others))

	// A client that strays is ignored throughout, which covers the start and end
	// of its attack, where its visits are short. A regular loses only those visits.
	strays, strayed := map[key.Key]stray{}, map[*visit]bool{}
	credit := map[key.Key]int{}
	for _, v := range l.all {
		credit[v.client]++
	}
	setAside := func(v *visit, reason string) {
		strayed[v] = true
		credit[v.client] -= visitsPerStray
		if old, ok := strays[v.client]; !ok || v.requests > old.requests {
			strays[v.client] = stray{v, reason}
		}
	}
	ignored := func(v *visit) bool { return surges[v.period] || strayed[v] || credit[v.client] < 0 }
	for _, v := range attacks {
		if v.fails() {
			setAside(v, "nearly all failed")
		} else {
			setAside(v, "nearly all alike")
		}
	}
	l.ordinary = slices.DeleteFunc(slices.Clone(l.all), ignored)
	requests := func(v *visit) int { return v.requests }
	_, outlier := busiest(l.ordinary, requests, heaviestPage, l.periods)
	for _, v := range l.ordinary {
		if v.requests >= minHammering && outlier(v) {
			setAside(v, "far more than others")
		}
	}
	l.ordinary = slices.DeleteFunc(l.ordinary, ignored)
	l.strays = slices.SortedFunc(maps.Values(strays), func(a, b stray) int {
		return cmp.Or(cmp.Compare(b.requests, a.requests), strings.Compare(a.client.String(), b.client.String()))
	})

	l.spike = l.fit(func(v *visit) int { return v.spike }, heaviestPage, spikeFloor)
	l.sustained = l.fit(requests, heaviestPage, sustainedFloor)
	l.pages = l.fit(func(v *visit) int { return v.pages }, 0, pagesFloor)
	l.writes = l.fit(func(v *visit) int { return v.writes }, 0, writesFloor)
	l.misses = l.fit(func(v *visit) int { return v.misses }, 0, missesFloor)
	l.findTargets(attacks, &s.site)
	l.writes.over = l.past(l.writes.value, func(v *visit) int {
		writes := v.writes
		for _, job := range l.jobs {
			writes -= v.uses(job)
		}
		return writes
	})
	return l
}

// habitual returns whether a hammering visit merely does what everybody does:
// on a site with no pages, such as a GraphQL API, it succeeds at an endpoint
// that most other visits use too.
func habitual(others []*visit) func(*visit) bool {
	pageLoads, users := 0, map[string]int{}
	for _, v := range others {
		if v.loadsPages() {
			pageLoads++
		}
		for _, c := range v.endpoints.Top() {
			users[c.Text]++
		}
	}
	return func(v *visit) bool {
		return 100*pageLoads < len(others) && !v.fails() && 2*users[v.favourites()[0].Text] > len(others)
	}
}

// fit returns the limit for one count. A visit that loads pages is ordinary up to pageRoom.
func (l *lesson) fit(count measure, pageRoom, floor int) limit {
	seen, _ := busiest(l.ordinary, count, pageRoom, l.periods)
	value := max(floor, roundUp(headroom*seen))
	return limit{value: value, floor: floor, seen: seen, over: l.past(value, count)}
}

func (l *lesson) past(value int, count measure) []excess {
	over := map[key.Key]excess{}
	for _, v := range l.all {
		if n := count(v); n > max(value, over[v.client].count) {
			over[v.client] = excess{v, n}
		}
	}
	return slices.SortedFunc(maps.Values(over), func(a, b excess) int {
		return cmp.Or(cmp.Compare(b.count, a.count), strings.Compare(a.client.String(), b.client.String()))
	})
}

// roundUp rounds to tens, or to two significant digits if that is coarser.
func roundUp(n int) int {
	unit := 10
	for n > 100*unit {
		unit *= 10
	}
	return (n + unit - 1) / unit * unit
}

func (t target) isJob() bool { return 2*t.own > t.requests }

func (l *lesson) findTargets(attacks []*visit, site *site) {
	found := map[string]target{}
	for _, v := range attacks {
		for _, f := range v.favourites() {
			if _, _, ok := writeEndpoint(f.Text); ok && f.Count > targetFloor {
				t := found[f.Text]
				t.endpoint = f.Text
				t.requests += int(f.Count)
				if v.fails() {
					t.failed += int(f.Count)
				}
				if site.sent(v) {
					t.own += int(f.Count)
				}
				found[f.Text] = t
			}
		}
	}
	worst := slices.SortedFunc(maps.Values(found), func(a, b target) int {
		return cmp.Or(cmp.Compare(b.requests, a.requests), strings.Compare(a.endpoint, b.endpoint))
	})
	for _, t := range worst[:min(len(worst), maxTargets)] {
		if t.isJob() {
			l.jobs = append(l.jobs, t.endpoint)
		}
		uses := make(map[*visit]int, len(l.all))
		for _, v := range l.all {
			uses[v] = v.uses(t.endpoint)
		}
		if t.limit = l.fit(func(v *visit) int { return uses[v] }, 0, targetFloor); t.limit.value < l.writes.value || t.isJob() {
			l.targets = append(l.targets, t)
		}
	}
}
