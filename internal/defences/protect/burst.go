package protect

import (
	"slices"
	"time"

	"github.com/ccguard/ccguard/internal/defences/known"
)

const (
	// A burst has ended when no request has had to wait for burstPause.
	burstPause = 300 * time.Millisecond
	// Bursts get graceCost of origin time past the limit, which returns at graceRate.
	graceCost, graceRate = 40, 0.1
	// More addresses than burstAddresses waiting together are a crowd or an attack.
	burstAddresses = 16
)

// A burst tells a surge that is a few visitors' galleries, or a client's batch,
// from an attack. The bare origin would work it off, so it must not be shed.
type burst struct {
	// addresses are those whose requests have had to wait.
	addresses [burstAddresses]known.ID
	// many means that more addresses have, and shed that a request has been.
	many, shed bool
	// first and last are when requests began to wait, and longestAt when the queue was longest.
	first, last, longestAt int64
	longest                int
}

// note takes in a request that has to wait. Until one is shed, each that finds the
// queue empty begins a new burst: batches in a row are not one queue that grows.
func (b *burst) note(l *Lease, queued int, now int64) {
	if b.first == 0 || queued == 1 && !b.shed {
		*b = burst{first: now, shed: b.shed}
	}
	if b.last = now; queued > b.longest {
		b.longest, b.longestAt = queued, now
	}
	if slices.Contains(b.addresses[:], l.ids.Address) {
		return
	}
	if free := slices.Index(b.addresses[:], 0); free >= 0 {
		b.addresses[free] = l.ids.Address
	} else {
		b.many = true
	}
}

func (b *burst) ended(now int64) bool { return !b.shed && time.Duration(now-b.last) >= burstPause }

// takeGrace reports whether a request whose wait has ended goes on as part of a
// burst. A client that waits for its answers stops the queue from growing well
// before any wait ends, and a flood does not.
func (o *Origin) takeGrace(l *Lease, now int64) bool {
	b, c := &o.burst, o.profile.classOf(l.kind)
	bounded := !b.many && !b.shed && time.Duration(b.longestAt-b.first) < o.settings.Queue*3/4
	return bounded && l.introduced && !l.page && !c.servesPages() && o.grace.take(now, o.profile.cost(c), graceRate, graceCost)
}
