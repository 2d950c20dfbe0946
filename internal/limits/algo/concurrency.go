package algo

import (
	"fmt"
	"math"
	"time"

	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/limits/table"
)

func init() {
	constructors[config.Concurrency] = func(*config.Rule) Algorithm { return concurrency{} }
}

// Leasing is an algorithm that counts a request for as long as it has a lease, whose
// id is its Cost's Value. Add gives one that lasts Forever. Only a strict fleet shares them.
type Leasing interface {
	Scripted
	// Renew makes a lease end at the given time, and gives it again if it has ended. A time that has come ends it.
	Renew(r table.Ref, l *Limit, c Cost, until int64)
}

const (
	// LeaseIDBits lets Lua hold an id exactly.
	LeaseIDBits = 48
	// LeaseTerm is how long a lease that others must end lasts without news. It is that of `protect`.
	LeaseTerm = 30 * time.Second
	// Forever is the end of a lease that its holder is sure to end.
	Forever = math.MaxInt64
	// leaseWait is a guess, since nobody knows when a request will end.
	leaseWait = time.Second
)

// concurrency limits the requests in flight. Each call reads all of a key's leases.
//
// The block holds | id 48 | cost 16 | end in Unix seconds 32 | for each, oldest first, and Time their number.
type concurrency struct{}

const (
	leaseBytes = 12
	second     = int64(time.Second)
)

type lease []byte

func (l lease) id() uint64 { return le.Uint64(l) >> 16 }
func (l lease) cost() int  { return int(le.Uint16(l)) }
func (l lease) end() int64 { return int64(le.Uint32(l[8:])) * second }

func leasesOf(s table.State) []byte {
	return s.Block[:min(int(s.Time), len(s.Block)/leaseBytes)*leaseBytes]
}

func (concurrency) Describe(rule *config.Rule) string {
	return fmt.Sprintf("at most %d in flight at once", rule.Rate.Count)
}

func (concurrency) BlockBytes(count int) int { return count * leaseBytes }

func (a concurrency) Wait(r table.Ref, l *Limit, c Cost) time.Duration {
	if a.Retention(r.State(), r.Now(), l).Used+c.N > l.Count {
		return leaseWait
	}
	return 0
}

func (a concurrency) Add(r table.Ref, l *Limit, c Cost) { a.Renew(r, l, c, Forever) }

// Renew rounds the end down to a second. For a new lease it keeps only as many as the limit.
func (a concurrency) Renew(r table.Ref, l *Limit, c Cost, until int64) {
	var cell table.Cell
	r.Find(&cell)
	all, most := leasesOf(cell.State), l.Full
	kept := all[:0]
	for ; len(all) > 0; all = all[leaseBytes:] {
		if held := lease(all[:leaseBytes]); held.id() == c.Value {
			most = int(cell.Time)
		} else if held.end() > r.Now() {
			kept = append(kept, held...)
		}
	}
	n, end := len(kept)/leaseBytes, min(until/second, math.MaxUint32)
	if end*second > r.Now() {
		n = min(n+1, most)
		kept = kept[len(kept)-a.BlockBytes(n-1):]
		if a.BlockBytes(n) > len(cell.Block) {
			cell.Spill(0, a.BlockBytes(min(2*n, most)))
		}
		at := copy(cell.Block, kept)
		le.PutUint64(cell.Block[at:], c.Value<<16|uint64(min(c.N, config.MaxExactCount)))
		le.PutUint32(cell.Block[at+8:], uint32(end))
	}
	if cell.Found {
		cell.SetTime(uint32(n))
	}
}

func (a concurrency) Usage(r table.Ref, l *Limit) (int, time.Duration) {
	return usage(a, r, l, a.Retention(r.State(), r.Now(), l).Used)
}

// Retention ranks a key as just seen while it has a request in flight.
func (concurrency) Retention(s table.State, at int64, _ *Limit) (retention table.Retention) {
	for all := leasesOf(s); len(all) > 0; all = all[leaseBytes:] {
		if held := lease(all); held.end() > at {
			retention.Used, retention.Expires = retention.Used+held.cost(), max(retention.Expires, held.end())
		}
	}
	retention.Seen = retention.Expires
	return retention
}

func (concurrency) Script(int64) (file string, term, wait int64) {
	return "concurrency.lua", LeaseTerm.Microseconds(), leaseWait.Microseconds()
}
