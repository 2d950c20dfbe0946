package suggest

import (
	"cmp"
	"maps"
	"slices"

	"github.com/ccguard/ccguard/internal/requests/key"
)

const (
	// spread is how many times the upper quartile a visit may count and still be
	// ordinary. Honest clients differ widely, and floods lie much further out.
	spread = 8
	// quorum is the fewest clients whose quartile means anything.
	quorum = 4
	// heaviestPage is the most requests that one page is believed to make.
	heaviestPage = 1000
	// Heavy use is regular when regularClients or more keep it up, regularAtOnce
	// at a time, for a quarter of the log and at least `lasting` periods.
	regularClients = 5
	regularAtOnce  = 3
)

// measure is one of a visit's counts.
type measure func(*visit) int

// busiest returns the highest count that is not an outlier, and the count past
// which a visit is one. Browsers are judged among browsers: most visits of a
// public site are a robot's single request, beside which any page load is an outlier.
func busiest(visits []*visit, count measure, pageRoom, periods int) (highest int, outlier func(*visit) bool) {
	var browsers, others []*visit
	for _, v := range visits {
		switch {
		case count(v) == 0:
		case v.loadsPages():
			browsers = append(browsers, v)
		default:
			others = append(others, v)
		}
	}
	regular := spread / 2 * regularLevel(slices.Concat(browsers, others), count, periods)
	browserQuartile, browserClients := upperQuartile(browsers, count)
	otherQuartile, otherClients := upperQuartile(others, count)
	// On a site that has hardly any clients, their hours of use are all that there is to go by.
	private := browserClients+otherClients < quorum && len(others) >= lasting
	outlier = func(v *visit) bool {
		fence := 0
		switch {
		case v.loadsPages() && (browserClients >= quorum || !v.repeats()):
			fence = max(spread*browserQuartile, pageRoom)
		case !v.loadsPages() && (otherClients >= quorum || private):
			fence = spread * otherQuartile
		}
		return count(v) > max(fence, regular)
	}
	for _, v := range visits {
		if !outlier(v) {
			highest = max(highest, count(v))
		}
	}
	return highest, outlier
}

// upperQuartile takes the lower of two quartiles, one with a vote per visit and
// one with a vote per client. To move it, an attack must be both long and wide.
func upperQuartile(visits []*visit, count measure) (quartile, clients int) {
	if len(visits) == 0 {
		return 0, 0
	}
	byVisit, byClient := make([]int, len(visits)), map[key.Key]int{}
	for i, v := range visits {
		byVisit[i] = count(v)
		byClient[v.client] = max(byClient[v.client], byVisit[i])
	}
	of := func(counts []int) int {
		slices.Sort(counts)
		return counts[(len(counts)-1)*3/4]
	}
	return min(of(byVisit), of(slices.Collect(maps.Values(byClient)))), len(byClient)
}

// regularLevel returns the highest count that is in regular use, or 0. It makes
// room for a heavy minority, such as the customers of an API. It reorders visits.
func regularLevel(visits []*visit, count measure, periods int) int {
	slices.SortFunc(visits, func(a, b *visit) int { return cmp.Compare(count(b), count(a)) })
	clients, atOnce, busyPeriods := map[key.Key]bool{}, map[int]int{}, 0
	for _, v := range visits {
		clients[v.client] = true
		if atOnce[v.period]++; atOnce[v.period] == regularAtOnce {
			busyPeriods++
		}
		if len(clients) >= regularClients && busyPeriods >= max(lasting, periods/4) {
			return count(v)
		}
	}
	return 0
}
