package algo

import (
	"fmt"
	"math"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/limits/table"
	"github.com/ccguard/ccguard/internal/requests/key"
)

func init() {
	constructors[config.Quota] = func(rule *config.Rule) Algorithm {
		zone, _ := rule.Location() // the rule is valid
		return &quota{calendar: calendar{zone: zone, unit: rule.Rate.Window}}
	}
}

// Periodic is an algorithm whose counts reset on the calendar, and last long enough
// to be worth saving. Without a fleet, its Align takes the wall clock's offset.
// Only the methods that take a table.Ref need a lock.
type Periodic interface {
	Shared
	// Period returns the length of the present period, and what is left of it.
	Period(now int64) (length, left time.Duration)
	// End returns the End of the present period.
	End(now int64) uint32
	// Step says that the clock has started or jumped, and so may be wrong.
	Step(now int64)
	// Read returns the count that a state holds.
	Read(s table.State) PeriodCount
	// Load returns a key's count in a period. If it has none, only End and a new ID are set.
	Load(r table.Ref, end uint32) (count PeriodCount, found bool)
	// Store replaces a key's count in a period, and Clear forgets it.
	Store(r table.Ref, count PeriodCount)
	Clear(r table.Ref, end uint32)
}

// PeriodCount is what a key has used in the period that ends at End, in Unix minutes.
type PeriodCount struct {
	// Key is stored since a table keeps only hashes. Add does not know it.
	Key       key.Key
	End, Used uint32
	// Own is the part of Used that this node has admitted. The fleet keeps that part
	// under ID, and has confirmed Acked of it. So it can be sent any number of times.
	Own, Acked, ID uint32
	// Lost means that the fleet has less than it once confirmed.
	Lost bool
}

// quota is a fixed window on the calendar. A key may use all of it just before a reset, and again just after.
//
// Each period has a state of its own, so a wrong clock overwrites nothing. Time is the period's
// end in Unix minutes, which does not wrap. The block is | used 32 | own 32 | acked 32 | id 32 | lost 8 | key 136 |.
type quota struct {
	calendar calendar
	// skew is added to the table's time, to give the calendar's.
	skew atomic.Int64
	// stepped is the table's time at the last Step.
	stepped atomic.Int64
}

const ownAt, ackedAt, idAt, lostAt, keyAt = 4, 8, 12, 16, 17

func (*quota) Describe(rule *config.Rule) string {
	return fmt.Sprintf("at most %d in each calendar %s, in the time zone %s", rule.Rate.Count, rule.Rate.Period(), rule.Timezone)
}

func (*quota) BlockBytes(int) int { return keyAt + key.Size }

func (q *quota) period(now int64) *period { return q.calendar.at(now + q.skew.Load()) }

// in returns where a key's count in a period is, which is in the same shard.
func in(r table.Ref, end int64) table.Ref {
	r.Hash ^= uint64(end) * 0x9e3779b97f4a7c15 * table.Shards
	return r
}

func usedIn(r table.Ref, end int64) int {
	if s := in(r, end).State(); s.Block != nil {
		return int(le.Uint32(s.Block))
	}
	return 0
}

func (q *quota) Wait(r table.Ref, l *Limit, c Cost) time.Duration {
	p := q.period(r.Now())
	if usedIn(r, p.end) <= l.Count-c.N {
		return 0
	}
	reset := p.end
	if usedIn(r, p.next) > l.Count-c.N { // the clock was set back
		reset = p.next
	}
	return time.Duration(reset*minute - r.Now() - q.skew.Load())
}

func (q *quota) Add(r table.Ref, _ *Limit, c Cost) {
	count, _ := q.Load(r, q.End(r.Now()))
	count.Used, count.Own = capped(int64(count.Used)+int64(c.N)), capped(int64(count.Own)+int64(c.N))
	q.Store(r, count)
}

func capped(n int64) uint32 { return uint32(min(max(n, 0), math.MaxInt32)) }

func (q *quota) Usage(r table.Ref, l *Limit) (int, time.Duration) {
	return usage(q, r, l, usedIn(r, q.period(r.Now()).end))
}

// Retention keeps the counts of other periods too, in case the clock is wrong: for a
// day after their end and after a Step, or for a period if that is shorter.
func (q *quota) Retention(s table.State, at int64, _ *Limit) table.Retention {
	p, end, stepped := q.period(at), int64(s.Time), q.stepped.Load()
	ends, margin := end*minute-q.skew.Load(), int64(min(q.calendar.unit, config.Day))
	switch {
	case end == p.end || end == p.next:
		return table.Retention{Expires: ends + margin, Seen: table.Reserved, Used: int(le.Uint32(s.Block))}
	case end < p.end && ends > stepped:
		return table.Retention{Expires: ends + margin}
	}
	return table.Retention{Expires: stepped + margin, Seen: table.Reserved}
}

func (q *quota) Period(now int64) (length, left time.Duration) {
	p := q.period(now)
	return time.Duration((p.end - p.start) * minute), time.Duration(p.end*minute - now - q.skew.Load())
}

func (q *quota) End(now int64) uint32 { return uint32(q.period(now).end) }

func (q *quota) Step(now int64) { q.stepped.Store(now) }

func (*quota) Read(s table.State) PeriodCount {
	b := s.Block
	return PeriodCount{
		Key: key.Unpack([key.Size]byte(b[keyAt:])), End: s.Time, Used: le.Uint32(b),
		Own: le.Uint32(b[ownAt:]), Acked: le.Uint32(b[ackedAt:]), ID: le.Uint32(b[idAt:]), Lost: b[lostAt] != 0,
	}
}

func (q *quota) Load(r table.Ref, end uint32) (PeriodCount, bool) {
	if s := in(r, int64(end)).State(); s.Block != nil {
		return q.Read(s), true
	}
	// The fleet may have counted a request in the new period under the ID of the old.
	if p := q.period(r.Now()); int64(end) == p.end && (r.Now()+q.skew.Load())/minute == p.start {
		if s := in(r, p.start).State(); s.Block != nil {
			return PeriodCount{End: end, ID: q.Read(s).ID}, false
		}
	}
	return PeriodCount{End: end, ID: rand.Uint32()}, false //nolint:gosec // It only has to differ from other nodes'.
}

func (q *quota) Store(r table.Ref, count PeriodCount) {
	var c table.Cell
	if in(r, int64(count.End)).Find(&c); c.Block == nil {
		c.Spill(count.End, q.BlockBytes(0))
	}
	le.PutUint32(c.Block, count.Used)
	le.PutUint32(c.Block[ownAt:], count.Own)
	le.PutUint32(c.Block[ackedAt:], count.Acked)
	le.PutUint32(c.Block[idAt:], count.ID)
	if c.Block[lostAt] = 0; count.Lost {
		c.Block[lostAt] = 1
	}
	*(*[key.Size]byte)(c.Block[keyAt:]) = count.Key.Pack()
}

func (*quota) Clear(r table.Ref, end uint32) { in(r, int64(end)).Clear() }

// Script gives the nearest reset and the one after it, in Unix minutes, since Lua knows no zones.
func (q *quota) Script(now int64) (file string, a, b int64) {
	p := q.calendar.at(now * microsecond)
	if now*microsecond/minute < (p.start+p.end)/2 {
		return "quota.lua", p.start, p.end
	}
	return "quota.lua", p.end, p.next
}

func (q *quota) Align(offset time.Duration) { q.skew.Store(int64(offset)) }

// MarkAt returns the period's end.
func (q *quota) MarkAt(now int64, offset time.Duration) int64 {
	return q.calendar.at(now + int64(offset)).end
}

func (q *quota) MarkEnd(now int64) int64 {
	_, left := q.Period(now)
	return now + int64(left)
}

// Merge takes in a view's Report. It lowers the count by what other nodes have
// been refunded, but not while the fleet has lost any.
func (q *quota) Merge(r table.Ref, _ *Limit, v View, _ time.Duration) {
	report := v.Report
	if report == nil {
		return
	}
	c, found := q.Load(r, report.Sent.End)
	if !found || c.ID != report.Sent.ID { // it was cleared meanwhile
		return
	}
	others, acked := report.Total-report.Share, report.Share
	if c.Lost = (c.Lost || report.Lost) && !report.Restored; c.Lost {
		others, acked = max(others, int64(c.Used-c.Own)), int64(c.Acked)+report.Added
	}
	c.Used, c.Acked = capped(max(others, 0)+int64(c.Own)), capped(acked)
	q.Store(r, c)
}

// A Report is a fleet's answer about a PeriodCount that it was Sent.
type Report struct {
	Sent PeriodCount
	// Share is the part of the Total under this node's ID. The call has Added to both.
	Total, Share, Added int64
	// Lost means that the fleet had less than it once confirmed, and Restored that the call has made up for that.
	Lost, Restored bool
}
