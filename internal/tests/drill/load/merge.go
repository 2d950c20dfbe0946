package load

import "time"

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

func (t tallies) merge(other tallies) {
	for kind, n := range other {
		t[kind] = Tally{t[kind].Good + n.Good, t[kind].Total + n.Total}
	}
}

// add takes in one of n medians, of which it makes the mean.
func (m *medians) add(other medians, n int) {
	m.peace, m.event = m.peace+other.peace/time.Duration(n), m.event+other.event/time.Duration(n)
}
