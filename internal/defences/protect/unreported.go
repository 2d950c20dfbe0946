package protect

import (
	"cmp"
	"math"
	"time"
)

const (
	// unreportedCost is assumed of a kind that is never reported on. Most are files that nginx serves itself.
	unreportedCost = 0.005
	mostUnreported = 512
	// A kind that falls silent while the origin is in trouble may be the cause. It
	// is trusted once it has been silent for longestLease. And trouble within
	// probation of its falling silent takes the trust back.
	probation = 5 * time.Second
	// stallTime without an answer on time, though one is due, shows trouble.
	stallTime = 300 * time.Millisecond
)

// unreported is the kinds that a proxy tells nothing of although it tells of others,
// as nginx does for a location with `access_log off`. As unfamiliar ones they would
// seem dear and never end, and so look like an attack.
type unreported struct {
	// class stands for all of them that are trusted.
	class
	kinds map[uint64]silentKind // by Kind.Coarse
	// awaitedSince is when the first familiar request was admitted since the last answer on time, or 0.
	awaitedSince int64
}

type silentKind struct {
	since   int64
	trusted bool
}

func newUnreported() unreported {
	u := unreported{class: class{samples: matureSamples}, kinds: map[uint64]silentKind{}}
	u.setTime(math.Log(unreportedCost))
	return u
}

// awaitReport takes in a request that has been handed over. The place of one that will not be reported on ends by itself.
func (o *Origin) awaitReport(p *place, c *class) {
	switch u := &o.profile.unreported; {
	case c == &u.class:
		p.heard, p.expires = true, after(p.began, c.usual)
	case c.mature() && !p.guessed && p.ends != lingering && p.sentAt != 0:
		u.awaitedSince = cmp.Or(u.awaitedSince, p.began)
	}
}

// noteSilent takes in an unfamiliar request whose place has ended with no report.
func (o *Origin) noteSilent(p *place, now int64) {
	u, coarse := &o.profile.unreported, p.kind.Coarse
	k, found := u.kinds[coarse]
	if !found {
		k.since = now
		for other := range u.kinds {
			if len(u.kinds) < mostUnreported {
				break
			}
			delete(u.kinds, other)
		}
	}
	trouble := o.surge.overloaded || o.startedUnderLoad(p) || u.awaitedSince != 0 && time.Duration(now-u.awaitedSince) > stallTime
	k.trusted = k.trusted || !trouble || time.Duration(now-k.since) >= longestLease
	u.kinds[coarse] = k
}

// distrustNew is for when the origin turns out to be overloaded.
func (u *unreported) distrustNew(now int64) {
	for coarse, k := range u.kinds {
		if time.Duration(now-k.since) < probation {
			u.kinds[coarse] = silentKind{since: k.since}
		}
	}
}
