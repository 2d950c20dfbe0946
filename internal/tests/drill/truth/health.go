package truth

import "github.com/ccguard/ccguard/internal/stats/health"

const (
	// healthDelay is the seconds for which the health may lag.
	healthDelay = 10
	// Users are hurt if they lost hurtShare of their requests in the last recent seconds,
	// and leastHurt at least. They are well if they lost none. In between, any state is right.
	recent, hurtShare, leastHurt = 4, 0.1, 3
)

// longestWrong returns the most seconds in a row in which the state belied what users saw.
func longestWrong(readings []reading) (longest int) {
	run := 0
	for i, r := range readings {
		before := readings[max(i-recent, 0)].seen
		all := r.seen.Total - before.Total
		lost, alarmed := all-(r.seen.Good-before.Good), r.state.Worse(health.Busy)
		hurt, well := lost >= leastHurt && float64(lost) >= hurtShare*float64(all), all > 0 && lost == 0
		if run++; !r.protects || alarmed && !well || !alarmed && !hurt {
			run = 0
		}
		longest = max(longest, run)
	}
	return longest
}
