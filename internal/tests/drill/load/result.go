package load

import (
	"cmp"
	"net/netip"
	"slices"
	"time"
)

const stretch = 5 * time.Minute

// Tally counts what succeeded.
type Tally struct{ Good, Total int }

func (t *Tally) add(good bool) {
	t.Total++
	if good {
		t.Good++
	}
}

// Percent is 0 if nothing was counted, so that an empty tally meets no target.
func (t Tally) Percent() float64 { return 100 * float64(t.Good) / float64(max(1, t.Total)) }

// tallies counts the actions that completed in time.
type tallies map[Kind]Tally

func (t tallies) sum(kinds []Kind) (sum Tally) {
	for _, kind := range kinds {
		sum.Good += t[kind].Good
		sum.Total += t[kind].Total
	}
	return sum
}

// medians are the times of one sort of action. One that failed counts as taking
// all of a user's patience.
type medians struct{ peace, event time.Duration }

// Result is what came of a scenario.
type Result struct {
	Scenario *Scenario
	// Bare is the same run with no guard. A scenario that does not overload needs it.
	Bare *Result

	// sent is the share of the planned actions that left in time, in percent,
	// and load the origin time that they asked for, as a multiple of capacity.
	sent, load float64
	// Of the actions that were in flight during the event, and in its first and last minute.
	event, first, last tallies
	// stretches are the event in parts of five minutes, if it has several.
	stretches []tallies
	// challenged counts, among the actions of the event, those that met a challenge.
	challenged   Tally
	pages, calls medians
	// useful is the share of the origin's capacity during the event that went to
	// users' actions that completed, in percent.
	useful float64
	// Users' requests that were refused or challenged, and that were held.
	refusedInPeace, heldInPeace, refusedAfter int
	room                                      roomFigures
	// banned is -1 unless CountBans was called.
	banned int

	actions []*action
	seconds []second
}

func (r *run) result() *Result {
	s := r.scenario
	start, end := s.window()
	result := &Result{Scenario: s, banned: -1, seconds: r.seconds}
	// No guard can serve while its process is down, or keep the connections that it had.
	result.actions = slices.DeleteFunc(r.actions, func(a *action) bool {
		return r.downUntil > r.downFrom && a.during(r.downFrom, r.downUntil)
	})
	result.event, result.room = result.tally(start, end), measureRoom(result.actions)
	result.first, result.last = result.tally(start, start+time.Minute), result.tally(end-time.Minute, end)
	result.pages = medians{result.median(0, start, Returning, Office), result.median(start, end, Returning, Office)}
	result.calls = medians{result.median(0, start, API, RoamingAPI), result.median(start, end, API, RoamingAPI)}

	if end-start >= 2*stretch {
		for range (end - start) / stretch {
			result.stretches = append(result.stretches, tallies{})
		}
	}
	for _, a := range result.actions {
		if a.at >= start && a.at < end && a.client.jar != nil {
			result.challenged.add(a.client.challenged)
		}
		if i := int((a.at - start) / stretch); a.at >= start && i < len(result.stretches) {
			result.stretches[i].add(a)
		}
		if a.complete && a.at >= start && a.at < end {
			result.useful += 100 * a.cost.Seconds() / (float64(s.Origin.Workers) * (end - start).Seconds())
		}
	}
	for i, second := range r.seconds {
		switch at := time.Duration(i) * time.Second; {
		case at < start || s.Peaceful():
			result.refusedInPeace += second.refused
			result.heldInPeace += second.held
		case at >= end+recovery:
			result.refusedAfter += second.refused
		}
	}

	result.sent, result.load = r.users.Percent(), s.usersLoad()*float64(1+s.joiners)
	if s.Overloads() {
		result.load = s.crowd
	}
	for _, f := range s.floods {
		result.sent = min(result.sent, r.bots.Percent())
		result.load += f.load
	}
	result.load *= result.sent / 100
	return result
}

// worstStretch returns the least share of some kinds that any five minutes served.
func (r *Result) worstStretch(kinds []Kind) float64 {
	worst := 100.0
	for _, t := range r.stretches {
		worst = min(worst, t.sum(kinds).Percent())
	}
	return worst
}

func (a *action) during(from, until time.Duration) bool { return a.at < until && a.at+a.took >= from }

func (r *Result) tally(from, until time.Duration) tallies {
	all := tallies{}
	for _, a := range r.actions {
		if a.during(from, until) {
			all.add(a)
		}
	}
	return all
}

func (t tallies) add(a *action) {
	tally := t[a.kind]
	tally.add(a.complete)
	t[a.kind] = tally
}

func (r *Result) median(from, until time.Duration, kinds ...Kind) time.Duration {
	var times []time.Duration
	for _, a := range r.actions {
		switch {
		case a.at < from || a.at >= until || !slices.Contains(kinds, a.kind):
		case a.complete:
			times = append(times, a.took)
		default:
			times = append(times, patience)
		}
	}
	if len(times) == 0 {
		return patience
	}
	slices.Sort(times)
	return times[len(times)/2]
}

// Known counts the known clients' page loads, forms and calls during the event.
func (r *Result) Known() Tally { return r.event.sum(knownKinds) }

// CountBans notes how many of the users' addresses the guard has banned.
func (r *Result) CountBans(banned func(netip.Addr) bool) {
	r.banned = 0
	asked := map[netip.Addr]bool{}
	for _, a := range r.actions {
		address := cmp.Or(a.client.address, TrustedProxy)
		if !asked[address] && banned(address) {
			r.banned++
		}
		asked[address] = true
	}
}
