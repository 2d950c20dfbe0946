package algo

import (
	"fmt"
	"math"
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
type Periodic interface {
	Shared
	// Period returns the length of the present period, and what is left of it. It needs no lock.
	Period(now int64) (length, left time.Duration)
	// Label stores the key with its count, if it has one, since a table keeps only hashes.
	Label(r table.Ref, k key.Key)
	// Read returns a labelled count, or the zero value if its period is over.
	Read(s table.State, now int64) PeriodCount
	// Raise makes a key's count at least the given one, unless that one's period is over.
	Raise(r table.Ref, to PeriodCount)
}

// PeriodCount is what a key has used in the period that ends at End, in Unix minutes.
type PeriodCount struct {
	Key       key.Key
	End, Used uint32
}

// quota is a fixed window on the calendar. A key may use all of it just before a reset, and again just after.
//
// Time is the period's end in Unix minutes, which does not wrap. The block is | used 32 | key 136 |.
type quota struct {
	calendar calendar
	// skew is added to the table's time, to give the calendar's.
	skew atomic.Int64
}

const usedBytes = 4

func (*quota) Describe(rule *config.Rule) string {
	return fmt.Sprintf("at most %d in each calendar %s, in the time zone %s", rule.Rate.Count, rule.Rate.Period(), rule.Timezone)
}

func (*quota) BlockBytes(int) int { return usedBytes + key.Size }

// left returns the time until a period's end, or 0 if that has come. A clock that
// is set back mints no quota, but an end that is periods away came from a wrong one.
func (q *quota) left(end uint32, now int64) time.Duration {
	now += q.skew.Load()
	if minutes := int64(end) - now/minute; minutes <= 0 || minutes > q.calendar.longest() {
		return 0
	}
	return time.Duration(int64(end)*minute - now)
}

func (q *quota) used(s table.State, now int64) uint32 {
	if q.left(s.Time, now) == 0 {
		return 0
	}
	return le.Uint32(s.Block)
}

func (q *quota) Wait(r table.Ref, l *Limit, c Cost) time.Duration {
	if s := r.State(); int(q.used(s, r.Now())) > l.Count-c.N {
		return q.left(s.Time, r.Now())
	}
	return 0
}

func (q *quota) Add(r table.Ref, _ *Limit, c Cost) {
	var cell table.Cell
	r.Find(&cell)
	end, used := cell.Time, q.used(cell.State, r.Now())
	if used == 0 {
		end = uint32(q.calendar.at(r.Now() + q.skew.Load()).end)
	}
	q.set(&cell, end, int64(used)+int64(c.N))
}

func (q *quota) set(c *table.Cell, end uint32, used int64) {
	if c.Block == nil {
		c.Spill(end, q.BlockBytes(0))
	}
	c.SetTime(end)
	le.PutUint32(c.Block, uint32(min(used, math.MaxInt32)))
}

func (q *quota) Usage(r table.Ref, l *Limit) (int, time.Duration) {
	return usage(q, r, l, int(q.used(r.State(), r.Now())))
}

// Standing ranks a key as just seen however long it has been idle, unless it has come only once.
func (q *quota) Standing(s table.State, at int64, _ *Limit) table.Standing {
	standing := table.Standing{Expires: at + int64(q.left(s.Time, at)), Used: int(q.used(s, at))}
	if standing.Used > 1 {
		standing.Seen = standing.Expires
	}
	return standing
}

func (q *quota) Period(now int64) (length, left time.Duration) {
	now += q.skew.Load()
	p := q.calendar.at(now)
	return time.Duration((p.end - p.start) * minute), time.Duration(p.end*minute - now)
}

func (*quota) Label(r table.Ref, k key.Key) {
	if s := r.State(); s.Block != nil {
		*(*[key.Size]byte)(s.Block[usedBytes:]) = k.Pack()
	}
}

func (q *quota) Read(s table.State, now int64) PeriodCount {
	if used := q.used(s, now); used > 0 {
		return PeriodCount{key.Unpack([key.Size]byte(s.Block[usedBytes:])), s.Time, used}
	}
	return PeriodCount{}
}

func (q *quota) Raise(r table.Ref, to PeriodCount) {
	var c table.Cell
	r.Find(&c)
	used := q.used(c.State, r.Now())
	if to.Used > 0 && q.left(to.End, r.Now()) > 0 && (used == 0 || to.End > c.Time || to.End == c.Time && to.Used > used) {
		q.set(&c, to.End, int64(to.Used))
	}
}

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

func (q *quota) Merge(r table.Ref, _ *Limit, v View, _ time.Duration) {
	var end, used int64
	for _, m := range v.marks() {
		if m.At > end {
			end, used = m.At, 0
		}
		used += int64(m.N)
	}
	q.Raise(r, PeriodCount{End: uint32(end), Used: uint32(min(used, math.MaxInt32))})
}
