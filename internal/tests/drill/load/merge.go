package load

import (
	"slices"
	"time"
)

// Merge returns the result of several plays of a scenario, judged together. It has no timeline.
func Merge(plays []*Result) *Result {
	all := &Result{Scenario: plays[0].Scenario, banned: -1, event: tallies{}, first: tallies{}, last: tallies{}}
	n := float64(len(plays))
	var bare []*Result
	for _, r := range plays {
		all.sent, all.load, all.useful = all.sent+r.sent/n, all.load+r.load/n, all.useful+r.useful/n
		all.event.merge(r.event)
		all.room.merge(r.room)
		all.first.merge(r.first)
		all.last.merge(r.last)
		for i, t := range r.stretches {
			if i == len(all.stretches) {
				all.stretches = append(all.stretches, tallies{})
			}
			all.stretches[i].merge(t)
		}
		all.pages.add(r.pages, len(plays))
		all.calls.add(r.calls, len(plays))
		all.challenged = Tally{all.challenged.Good + r.challenged.Good, all.challenged.Total + r.challenged.Total}
		all.refusedInPeace += r.refusedInPeace
		all.heldInPeace += r.heldInPeace
		all.refusedAfter += r.refusedAfter
		if r.Bare != nil {
			bare = append(bare, r.Bare)
		}
	}
	if bare != nil {
		all.Bare = Merge(bare)
	}
	return all
}

// Mean returns each target that any round missed, with its mean figure. A round that met it counts as just meeting it.
func Mean(rounds [][]Miss) (means []Miss) {
	for _, m := range slices.Concat(rounds...) {
		i := slices.IndexFunc(means, func(mean Miss) bool { return mean.Target == m.Target })
		if i < 0 {
			i, means = len(means), append(means, Miss{m.Target, m.Want, m.Want, m.Of})
		}
		means[i].Got += (m.Got - m.Want) / float64(len(rounds))
	}
	return means
}

func (t tallies) merge(other tallies) {
	for kind, n := range other {
		t[kind] = Tally{t[kind].Good + n.Good, t[kind].Total + n.Total}
	}
}

// add takes in one of n medians, of which it makes the mean.
func (m *medians) add(other medians, n int) {
	m.peace, m.event = m.peace+other.peace/time.Duration(n), m.event+other.event/time.Duration(n)
}
