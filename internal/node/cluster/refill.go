package cluster

import "time"

// The pause between refills doubles within these bounds, and starts over after twice the longest.
const (
	shortestRefillPause = 250 * time.Millisecond
	longestRefillPause  = time.Minute
)

// A refill is the writing of all that a node knows, to a Redis that may lack it.
// Refills are spaced out, since a Redis that is too small loses each in turn.
type refill struct {
	wanted bool
	began  time.Time
	pause  time.Duration
}

func (r *refill) due() bool { return r.wanted && time.Since(r.began) >= r.pause }

// begin reports whether one starts now.
func (r *refill) begin() bool {
	if !r.due() {
		return false
	}
	if time.Since(r.began) > 2*longestRefillPause {
		r.pause = 0
	}
	r.wanted, r.began, r.pause = false, time.Now(), min(max(2*r.pause, shortestRefillPause), longestRefillPause)
	return true
}
