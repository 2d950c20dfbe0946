// Package known remembers, for each client of an origin, how long it has used
// that origin outside attacks and how much of the origin's time it asks for.
//
// The table is set-associative and grows up to a ceiling. A new client takes the
// slot of an unknown one, never that of a known one. Clients that become known push
// none out of the half that was known first, so no flood makes it forget those. Times are Unix nanoseconds, and costs are seconds of
// the origin's time.
package known

import (
	"math"
	"math/bits"
	"time"
)

const (
	// leastReputation is the span of successful answers that makes a client known.
	// Reputation is cheap to earn at any span, so a longer one would only leave real
	// visitors out.
	leastReputation = 3
	// Life is how long a client stays known after its last successful answer outside attacks.
	Life = 7 * 24 * time.Hour
	// halfLife is how fast what a client has asked for is forgotten. It spans the
	// pauses of a botnet whose members take turns.
	halfLife = 20 * time.Second
	// usualHalfLife is how fast a client's busiest moment outside attacks is forgotten.
	usualHalfLife = 24 * time.Hour
	// creditLife is the longest pause between a page and what follows it.
	creditLife = 10 * time.Second
	// An address may make sponsorBurst sessions and passes known, and then one every sponsorEvery.
	// That serves a large office, and in a Life comes to a twentieth of the default table.
	sponsorBurst, sponsorEvery = 1000, time.Minute
	// tickShift makes ticks of 17 ms, of which 32 bits last two years.
	tickShift = 24
)

// ID is the digest of an address, a pass or a session, and of the policy that saw
// it. It is the same in every process. 0 is no ID.
type ID uint64

// Reputation is what is stored and shared about a known client.
type Reputation struct {
	ID ID
	// Since and Seen are its first and last successful answers outside attacks, in Unix seconds.
	Since, Seen uint32
	// Usual is the most that it has asked for outside attacks, in the terms of Client.Asked.
	Usual float32
	// Address means that ID is an address's, and so is the digest of no secret.
	Address bool
}

// Client is one ID at one moment.
type Client struct {
	// KnownFor is 0 unless the client is known.
	KnownFor time.Duration
	// Asked is the cost of its requests, refused ones too, halved for every 20 s of their age.
	Asked, Usual float64
	// Granted means that its last Grant has not lapsed, and Credited that this paid for the request.
	Granted, Credited bool
}

type record struct {
	since, seen uint32 // 0 before the first successful answer
	tick        uint32 // when asked and credit were last brought up to date
	asked       float32
	usual       float32
	credit      float32
	// sponsored is when an address has its whole sponsorBurst again. It is 0 for other IDs.
	sponsored uint32
}

func seconds(now int64) uint32 { return uint32(now / int64(time.Second)) }

func (r *record) lapsed(now int64) bool {
	return int64(seconds(now))-int64(r.seen) > int64(Life/time.Second)
}

func (r *record) known(now int64) bool { return r.seen-r.since >= leastReputation && !r.lapsed(now) }

// age brings asked and credit up to date.
func (r *record) age(now int64) {
	tick := uint32(now >> tickShift)
	idle := time.Duration(int32(tick-r.tick)) << tickShift
	if idle <= 0 && idle > -halfLife {
		return
	}
	r.tick = tick
	r.asked *= float32(math.Exp2(-float64(idle.Abs()) / float64(halfLife)))
	if idle > creditLife {
		r.credit = 0
	}
}

func (r *record) client(now int64) Client {
	c := Client{Asked: float64(r.asked), Granted: r.credit > 0}
	if r.known(now) {
		c.KnownFor, c.Usual = time.Duration(r.seen-r.since)*time.Second, float64(r.usual)
	}
	return c
}

// succeed notes a successful answer outside attacks, and reports whether the reputation
// has changed enough to be stored again: it has grown fourfold, or an hour has begun.
func (r *record) succeed(now int64) (news bool) {
	const hour = 3600
	level := func() int { return (bits.Len32((r.seen-r.since)/leastReputation) + 1) / 2 }
	at := seconds(now)
	if r.seen == 0 || r.lapsed(now) {
		r.since, r.seen, r.usual = at, at, 0
	}
	levelBefore, seenBefore := level(), r.seen
	if at > r.seen {
		r.usual *= float32(math.Exp2(-float64(at-r.seen) / usualHalfLife.Seconds()))
		r.seen = at
	}
	r.usual = max(r.usual, r.asked)
	return level() > levelBefore || level() > 0 && r.seen/hour > seenBefore/hour
}

// sponsor reports whether an address may make one more client known, and counts it.
func (r *record) sponsor(now int64) bool {
	const every = uint32(sponsorEvery / time.Second)
	full := max(r.sponsored, seconds(now)) + every
	if full-seconds(now) > sponsorBurst*every {
		return false
	}
	r.sponsored = full
	return true
}

// weight orders unknown clients for eviction. Forgetting a sponsor would renew its burst.
func (r *record) weight(now int64) float32 {
	return r.asked + r.credit + float32(max(r.sponsored, seconds(now))-seconds(now))/float32(sponsorEvery/time.Second)
}

func (r *record) reputation(id ID) Reputation {
	return Reputation{id, r.since, r.seen, r.usual, r.sponsored != 0}
}

// worth orders known clients for eviction: each second of reputation counts as one
// of recency.
func (r *record) worth() int64 { return 2*int64(r.seen) - int64(r.since) }
