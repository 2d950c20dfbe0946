// Package top finds the busiest values of the last minute or two in fixed memory.
//
// It is the Space-Saving algorithm over a sample. While events are few the
// sample is everything, and counts are exact or, for a value that replaced
// another, low. Beyond that it thins out, so that a flood costs no more, and
// counts are estimates. Times are Unix nanoseconds.
package top

import (
	"hash/maphash"
	"slices"
	"time"

	"github.com/ccguard/ccguard/internal/stats/mask"
)

const (
	// Size is the most values that a Table holds. Requests, refusals and the origin's
	// time have an equal say, so a value with about 3/Size of any of them stays.
	Size = 128
	// Counts cover the current period and the one before.
	period = int64(time.Minute)
	// Span is the longest for which an event is counted.
	Span = 2 * time.Duration(period)
	// TextBytes is how much of a value is kept. A crawler names itself at the end of a browser's agent.
	TextBytes = 191
)

// Counts is what some requests came to.
type Counts struct {
	// Repeats are the Requests that another policy had admitted already.
	Requests, Repeats uint64
	// WouldRefuse are admitted, but a shadow would have refused them.
	Refused, WouldRefuse uint64
	// Known are the Requests of known clients.
	Known, KnownRefused uint64
	OriginTime          time.Duration
}

// Add adds n times other.
func (c *Counts) Add(other *Counts, n uint64) {
	c.Requests += n * other.Requests
	c.Repeats += n * other.Repeats
	c.Refused += n * other.Refused
	c.WouldRefuse += n * other.WouldRefuse
	c.Known += n * other.Known
	c.KnownRefused += n * other.KnownRefused
	c.OriginTime += time.Duration(n) * other.OriginTime
}

// Refusals includes those of shadows.
func (c *Counts) Refusals() uint64 { return c.Refused + c.WouldRefuse }

// leastFlood is more refusals than a person sits through, who stops and waits.
const leastFlood = 50

// Flooding reports whether a client with these counts goes on although it is mostly refused.
func (c *Counts) Flooding() bool { return c.Refusals() >= leastFlood && 2*c.Refusals() >= c.Requests }

// weight is c's share of the total's requests, plus that of its refusals and that of its time.
func (c *Counts) weight(total *Counts) float32 {
	share := func(part, whole uint64) float32 { return float32(part) / float32(max(whole, 1)) }
	return share(c.Requests, total.Requests) + share(c.Refusals(), total.Refusals()) + share(uint64(c.OriginTime), uint64(total.OriginTime))
}

// recent is the counts of the current period and of the one before.
type recent struct{ current, previous Counts }

func (r *recent) sum() Counts {
	sum := r.current
	sum.Add(&r.previous, 1)
	return sum
}

// Text is a client's own text, cut to TextBytes.
type Text struct {
	n     uint8
	bytes [TextBytes]byte
}

// Set replaces the text.
func (t *Text) Set(s string) { t.n = uint8(copy(t.bytes[:], s)) }

// SetBytes is Set.
func (t *Text) SetBytes(b []byte) { t.n = uint8(copy(t.bytes[:], b)) }

// SetPath is Set with the path's secrets masked.
func (t *Text) SetPath(path string) { t.n = uint8(len(mask.AppendPath(t.bytes[:0], path))) }

// Lower puts the ASCII letters in lower case.
func (t *Text) Lower() {
	for i, c := range t.bytes[:t.n] {
		if 'A' <= c && c <= 'Z' {
			t.bytes[i] += 'a' - 'A'
		}
	}
}

// Empty reports whether there is no text.
func (t *Text) Empty() bool { return t.n == 0 }

func (t *Text) String() string { return string(t.bytes[:t.n]) }

// Table holds the busiest values. The zero value is ready. It is not safe for concurrent use.
type Table struct {
	epoch int64
	total recent
	// hashes and weights are apart from entries, since they are scanned. A weight
	// includes that of the entry that was replaced.
	hashes  []uint64
	weights []float32
	entries []entry
	// Entries from next on that weigh no more than light are the next to be replaced.
	next  int
	light float32
}

type entry struct {
	recent
	value []byte
}

var seed = maphash.MakeSeed()

// Add counts n events. It returns the value's slot, a number under Size, and whether the value is new in it.
func (t *Table) Add(now int64, value *Text, c *Counts, n uint64) (slot int, fresh bool) {
	t.advance(now)
	hash := maphash.Bytes(seed, value.bytes[:value.n])
	if slot = slices.Index(t.hashes, hash); slot < 0 {
		slot, fresh = t.makeRoom(), true
		t.hashes[slot], t.entries[slot] = hash, entry{value: append(t.entries[slot].value[:0], value.bytes[:value.n]...)}
	}
	t.total.current.Add(c, n)
	t.entries[slot].current.Add(c, n)
	// In requests, so that early events, with their large shares, outweigh no later ones.
	total := t.total.sum()
	t.weights[slot] += float32(n) * c.weight(&total) * float32(total.Requests)
	return slot, fresh
}

func (t *Table) makeRoom() (slot int) {
	if n := len(t.entries); n == cap(t.entries) && n < Size { // append could leave room past Size
		t.entries = append(make([]entry, 0, min(n+n/2+1, Size)), t.entries...)
	}
	if len(t.entries) < Size {
		t.hashes, t.weights, t.entries = append(t.hashes, 0), append(t.weights, 0), append(t.entries, entry{})
		return len(t.entries) - 1
	}
	// Any entry that is nearly the lightest will do, so one search for that serves many.
	const nearly = 1 + 1.0/16
	for {
		for ; t.next < Size; t.next++ {
			if t.weights[t.next] <= t.light {
				t.next++
				return t.next - 1
			}
		}
		t.next, t.light = 0, slices.Min(t.weights)*nearly
	}
}

func (t *Table) advance(now int64) {
	for t.epoch = max(t.epoch, now/period-2); t.epoch < now/period; t.epoch++ {
		t.total, t.light = recent{previous: t.total.current}, 0
		for i := range t.entries {
			e := &t.entries[i]
			e.recent = recent{previous: e.current}
			t.weights[i] = e.previous.weight(&t.total.previous) * float32(t.total.previous.Requests)
		}
	}
}

// Entry is a busy value.
type Entry struct {
	Value string
	Slot  int
	Counts
}

// Total returns the counts of all events.
func (t *Table) Total(now int64) Counts {
	t.advance(now)
	return t.total.sum()
}

// Find returns a value's counts, which are zero if the table lacks it.
func (t *Table) Find(value *Text) (c Counts) {
	if slot := slices.Index(t.hashes, maphash.Bytes(seed, value.bytes[:value.n])); slot >= 0 {
		c = t.entries[slot].sum()
	}
	return c
}

// Entries returns the values in no order.
func (t *Table) Entries(now int64) (entries []Entry) {
	t.advance(now)
	for i := range t.entries {
		if e := &t.entries[i]; e.recent != (recent{}) {
			entries = append(entries, Entry{string(e.value), i, e.sum()})
		}
	}
	return entries
}
