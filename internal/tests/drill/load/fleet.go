package load

import "time"

// These are played by the drill of replicas and origins.
var (
	// FleetAttack is on the one origin of several replicas.
	FleetAttack = &Scenario{Name: "search", Origin: pool(8), floods: tenfold(flood{bots: 2000, routes: searches})}
	// SmallestAttack is on the smallest of many origins.
	SmallestAttack = &Scenario{Name: "search, small", Origin: pool(2), floods: tenfold(flood{bots: 2000, routes: searches})}
	// Neighbour is each of the others. Its users are few, so that two cores can play all of them.
	Neighbour = &Scenario{Name: "peace, next door", Origin: pool(8), load: 0.02}
)

// EventStart returns how long after the start of a run its event begins.
func (s *Scenario) EventStart() time.Duration {
	start, _ := s.window()
	return start
}

// WorstKnown returns the known clients' actions of that span of the event in which the least share was served.
func (r *Result) WorstKnown(span time.Duration) (worst Tally) {
	start, end := r.Scenario.window()
	for from := start; from+span <= end; from += time.Second {
		began := tallies{}
		for _, a := range r.actions {
			if a.at >= from && a.at < from+span {
				began.add(a)
			}
		}
		if known := began.sum(knownKinds); from == start || known.Percent() < worst.Percent() {
			worst = known
		}
	}
	return worst
}
