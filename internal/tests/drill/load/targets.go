package load

import (
	"fmt"
	"slices"
	"time"
)

// Target names a figure that a scenario must reach.
type Target string

// The targets. Shares are in percent, and times in milliseconds.
const (
	LoadSent         Target = "load sent"
	BareLoadSent     Target = "load sent to the bare origin"
	KnownServed      Target = "known clients"
	WorstKind        Target = "worst known kind"
	NewServed        Target = "newcomers"
	LongServed       Target = "long-lived"
	PageMedian       Target = "median page"
	CallMedian       Target = "median call"
	UsefulTime       Target = "useful time"
	BelowBare        Target = "points below bare"
	LastMinute       Target = "points lost by the last minute"
	KnownStretch     Target = "known clients' worst five minutes"
	NewStretch       Target = "newcomers' worst five minutes"
	Challenged       Target = "visitors challenged"
	RefusedInPeace   Target = "refused in peace"
	HeldInPeace      Target = "held in peace"
	RefusedAfter     Target = "refused afterwards"
	UsersBanned      Target = "users banned"
	CrowdServed      Target = "crowd let in"
	InOrder          Target = "waits within 1.5 times strict order's"
	WellEstimated    Target = "estimates within a factor of two"
	VisitsFinished   Target = "visits finished without another wait"
	ScriptlessServed Target = "newcomers without scripts"
	EngineServed     Target = "verified crawler"
)

// Miss is a target that was not reached.
type Miss struct {
	Target    Target
	Got, Want float64
	// Of is the number of actions that a share is of, or 0.
	Of int
}

func (m Miss) String() string { return fmt.Sprintf("%s %.4g (target %.4g)", m.Target, m.Got, m.Want) }

// Misses returns the targets that were not reached.
func (r *Result) Misses() []Miss {
	s := r.Scenario
	var misses []Miss
	check := func(m Miss, sign float64) {
		if sign*m.Got < sign*m.Want {
			misses = append(misses, m)
		}
	}
	atLeast := func(t Target, got, want float64) { check(Miss{t, got, want, 0}, 1) }
	atMost := func(t Target, got, want float64) { check(Miss{t, got, want, 0}, -1) }
	share := func(t Target, got Tally, want float64) { check(Miss{t, got.Percent(), want, got.Total}, 1) }

	atLeast(LoadSent, r.sent, 90)
	atMost(UsersBanned, float64(r.banned), 0)
	atMost(RefusedAfter, float64(r.refusedAfter), 0)
	if s.behaving == nil {
		atMost(RefusedInPeace, float64(r.refusedInPeace), 0)
	}
	if s.behaving == nil && !s.SimulatedOnly {
		atMost(HeldInPeace, float64(r.heldInPeace), 0)
	}
	if !s.Overloads() {
		atLeast(BareLoadSent, r.Bare.sent, 90)
		kind, points := r.belowBare()
		check(Miss{BelowBare, points, 1, r.event[kind].Total}, -1)
		if r.Bare.Known().Percent() >= 99 {
			atMost(Challenged, r.challenged.Percent(), 1)
		}
		return misses
	}

	share(KnownServed, r.Known(), 99)
	// One action is several points of a small kind, so each kind may lose one.
	worst := Tally{1, 1}
	for _, kind := range knownKinds {
		if t := r.event[kind]; t.Total-t.Good > 1 && t.Percent() < worst.Percent() {
			worst = t
		}
	}
	share(WorstKind, worst, 99)
	share(LongServed, r.event.sum(longLivedKinds), 99)
	if s.SearchEngine {
		share(EngineServed, r.event[SearchEngine], 95)
	}
	if s.scriptless && !s.floods[0].waits {
		share(ScriptlessServed, r.event[Scriptless], 95)
	}
	if s.lineUp > 0 {
		share(CrowdServed, r.event[Crowd], 99)
		share(InOrder, r.room.inOrder, 90)
		share(WellEstimated, r.room.estimated, 90)
		share(VisitsFinished, r.room.finished, 95)
		return misses
	}
	if s.crowd > 0 {
		atLeast(UsefulTime, r.useful, 80)
		return misses
	}

	newcomers := 95.0
	if s.manySolvers {
		newcomers = 50
	}
	share(NewServed, r.event.sum(newcomerKinds), newcomers)
	atLeast(KnownStretch, r.worstStretch(knownKinds), 97)
	atLeast(NewStretch, r.worstStretch(newcomerKinds), newcomers-2)
	if s.SimulatedOnly {
		return misses
	}
	atMost(PageMedian, milliseconds(r.pages.event), 3*milliseconds(r.pages.peace)+100)
	atMost(CallMedian, milliseconds(r.calls.event), 3*milliseconds(r.calls.peace)+100)
	if s.Long {
		lost := func(kinds []Kind) float64 { return pointsBelow(r.last.sum(kinds), r.first.sum(kinds)) }
		atMost(LastMinute, max(lost(knownKinds), lost(newcomerKinds), lost(longLivedKinds)), 2)
	}
	return misses
}

func milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

// pointsBelow is 0 if one more action would have made up the difference.
func pointsBelow(got, other Tally) float64 {
	if (Tally{got.Good + 1, got.Total}).Percent() >= other.Percent() {
		return 0
	}
	return other.Percent() - got.Percent()
}

// belowBare returns the kind that is furthest below what the bare origin gave it.
func (r *Result) belowBare() (worst Kind, points float64) {
	for _, kind := range slices.Concat(knownKinds, newcomerKinds, longLivedKinds) {
		if below := pointsBelow(r.event[kind], r.Bare.event[kind]); below > points {
			worst, points = kind, below
		}
	}
	return worst, points
}
