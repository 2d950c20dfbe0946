package incidents

import (
	"math"
	"time"

	"github.com/ccguard/ccguard/internal/defences/protect"
)

// Kind is what an incident was, as far as the evidence shows.
type Kind string

// The kinds.
const (
	// Attack is a surge whose clients do not behave like visitors, and Crowd one whose clients do.
	Attack Kind = "attack"
	Crowd  Kind = "crowd"
	// Outage is harm with no surge to explain it.
	Outage Kind = "outage"
)

// A surge is surgeFactor times the usual requests, or the usual cost. Less than that, users' retries can explain.
const surgeFactor = 2

// heavyShare of the usual requests is more than a few eager users send.
const heavyShare = 0.05

// An origin that answers servedShare of its users' requests has no outage.
const servedShare = 0.9

// strangerSeconds is how long even regular users are strangers to a guard that starts with no state.
const strangerSeconds = 3

// A load is what was asked for in some time.
type load struct {
	protect.Demand
	// requests includes those that rules refused, which protect never saw.
	requests, seconds float64
}

func (l *load) add(other *load, factor float64) {
	l.Add(&other.Demand, factor)
	l.requests, l.seconds = l.requests+factor*other.requests, l.seconds+factor*other.seconds
}

// fade makes room for a time that has passed.
func (l *load) fade(passed time.Duration) {
	old := *l
	l.add(&old, math.Exp2(-passed.Seconds()/halfLife.Seconds())-1)
}

func sum(byRank [protect.Ranks]float64) (all float64) {
	for _, n := range byRank {
		all += n
	}
	return all
}

// kindOf compares the load of an incident with the usual one.
func kindOf(during, usual *load) Kind {
	var expected load
	expected.add(usual, during.seconds/max(usual.seconds, 1))
	extra := *during
	extra.add(&expected, -1)

	// A slower origin makes everybody's requests cost more. A surge is the strangers'.
	users := func(l *load) float64 { return l.Cost[protect.Known] }
	strangers := func(l *load) float64 { return sum(l.Cost) - users(l) }
	costlier := strangers(&extra) > max(strangers(&expected), sum(expected.Cost)/2) && strangers(during)*users(&expected) >= surgeFactor*strangers(&expected)*users(during)
	// A few heavy clients hardly show in the sums. They count if they come on top of users who are served as ever.
	heavy := extra.Requests[protect.Heavy]
	intruding := heavy > heavyShare*expected.requests && extra.Answered[protect.Known] > -heavy/2
	if !costlier && !intruding && !scraped(during, usual) && during.requests < surgeFactor*expected.requests {
		return Outage
	}
	// A visitor's page is followed by its assets, and a visitor who is served becomes known.
	followers := extra.Requests[protect.Following] + max(extra.Requests[protect.Known], 0)
	// A short history has too few known requests, so that its own users would pass for a crowd.
	followers -= expected.requests * strangerSeconds / max(usual.seconds, strangerSeconds)
	served := extra.Answered[protect.PassHolder] + extra.Answered[protect.Stranger] + extra.Answered[protect.Heavy]
	flooding := heavy + extra.requests - sum(extra.Requests) // which rules refused
	if usual.seconds > 0 && followers > max(served, expected.requests/2) && flooding < extra.requests/4 && extra.Cost[protect.Heavy] < sum(extra.Cost)/2 {
		return Crowd
	}
	return Attack
}

// scraped reports whether strangers ask for much of an origin that serves its users as ever, and do not come back
// with a pass when they are turned away. That shows bots even if they have grown so slowly that they are usual by now.
func scraped(during, usual *load) bool {
	strangers := func(byRank [protect.Ranks]float64) float64 { return byRank[protect.Stranger] + byRank[protect.Heavy] }
	usersCost := func(l *load) float64 { return l.Cost[protect.Known] / max(l.Requests[protect.Known], 1) }
	asEver := during.Answered[protect.Known] > servedShare*during.Requests[protect.Known] && usersCost(during) < surgeFactor*usersCost(usual)
	turnedAway := strangers(during.Requests) - strangers(during.Answered)
	much := strangers(during.Cost) > sum(during.Cost)/2 || turnedAway > during.requests/4
	return asEver && much && turnedAway > surgeFactor*during.Requests[protect.PassHolder]
}
