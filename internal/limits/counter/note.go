package counter

import (
	"time"

	"github.com/ccguard/ccguard/internal/limits/table"
)

// Topic is something that a counter notes about a key, beside its count. A note
// is a number under 2048 that lasts until a deadline.
type Topic uint64

// The topics.
const (
	// Strikes holds their number.
	Strikes Topic = iota
	// Challenged lasts while navigations are challenged whatever the count.
	Challenged
	// RefusedByFleet lasts until the fleet will admit the key.
	RefusedByFleet
	// RefusedAssets counts the refusals that a browser has shown to nobody.
	RefusedAssets
	topics
)

// A note's state is | deadline in microseconds 52 | number 11 |.
const (
	noteBits    = 11
	microsecond = int64(time.Microsecond)
)

// note returns where a key's note is, which is in the same shard as its count.
func (c *Counter) note(count table.Ref, t Topic) table.Ref {
	return table.Ref{Shard: count.Shard, Space: c.store.notes, Hash: count.Hash ^ (c.salt+uint64(t))*0x9e3779b97f4a7c15}
}

// MayHaveNote is false if no key has a note on the topic. It needs no lock.
func (c *Counter) MayHaveNote(t Topic, now int64) bool { return now < c.notesEnd[t].Load() }

// Note returns a note's number and deadline, or zeros once that has come.
func (c *Counter) Note(r table.Ref, t Topic) (n int, until int64) {
	if !c.MayHaveNote(t, r.Now()) {
		return 0, 0
	}
	return readNote(c.note(r, t).State(), r.Now())
}

func readNote(s table.State, now int64) (n int, until int64) {
	if until = s.Word() >> noteBits * microsecond; until <= now {
		return 0, 0
	}
	return int(s.Data % (1 << noteBits)), until
}

// SetNote rounds the deadline down to a microsecond, so no wait that was promised grows.
func (c *Counter) SetNote(r table.Ref, t Topic, n int, until int64) {
	// Cores share what they only read, so both writes are left out where they can be.
	for end := &c.notesEnd[t]; ; {
		if old := end.Load(); old >= until || end.CompareAndSwap(old, until+int64(time.Second)) {
			break
		}
	}
	var cell table.Cell
	c.note(r, t).Find(&cell)
	if word := until/microsecond<<noteBits | int64(n); word != cell.Word() {
		cell.SetWord(word)
	}
}

// ClearNote drops a note before its deadline.
func (c *Counter) ClearNote(r table.Ref, t Topic) { c.note(r, t).Clear() }

// strikeGap is the least time between two strikes, so that one heavy page load is one strike.
const strikeGap = time.Second

// Strike counts a strike against a key, and reports whether it is the last of
// the given number. Strikes lapse when none has come for the given life.
func (c *Counter) Strike(r table.Ref, of int, life time.Duration) (last bool) {
	now, span := r.Now()-r.Now()%microsecond, int64(life.Truncate(time.Microsecond))
	n, until := c.Note(r, Strikes)
	if until != 0 && now-(until-span) < int64(strikeGap) {
		return false
	}
	if n++; n >= of {
		n = 0
	}
	c.SetNote(r, Strikes, n, now+span)
	return n == 0
}

type noteKind struct{}

// Assess ranks a note with the keys at their limit, since only those get one.
func (noteKind) Assess(s table.State, at int64) table.Retention {
	_, until := readNote(s, at)
	return table.Retention{Expires: until}
}
