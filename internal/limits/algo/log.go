package algo

import (
	"sort"
	"time"

	"github.com/ccguard/ccguard/internal/limits/table"
)

// Log is an exact sliding window. It pays for that with eight bytes for each
// request in the window.
//
// A key with one request keeps its time in Time and Data. Any other has a
// circular block of times, and Time holds | index of the oldest 16 | length 16 |.
type Log struct {
	window int64
}

const stampBytes = 8

// NewLog returns a log for limits of up to 65,535.
func NewLog(window time.Duration) Log { return Log{int64(window)} }

// BlockBytes returns the size of the block of a key that has used the given count.
func (Log) BlockBytes(count int) int {
	if count <= 1 {
		return 0
	}
	return count * stampBytes
}

// stamps is a view of a Log's times, oldest first.
type stamps table.State

func (s stamps) len() int {
	switch {
	case s.Block != nil:
		return int(s.Time & 0xffff)
	case s.Time|s.Data != 0:
		return 1
	}
	return 0
}

func (s stamps) offset(i int) int {
	at := (int(s.Time>>16) + i) * stampBytes
	if at >= len(s.Block) {
		at -= len(s.Block)
	}
	return at
}

// at returns a time. A lone one is stored plus 1, so that 0 means none.
func (s stamps) at(i int) int64 {
	if s.Block == nil {
		return word(table.State(s)) - 1
	}
	return int64(le.Uint64(s.Block[s.offset(i):]))
}

// Used returns the count in (now − window, now].
func (l Log) Used(s table.State, now int64) int {
	st := stamps(s)
	return st.len() - sort.Search(st.len(), func(i int) bool { return st.at(i) > now-l.window })
}

// Wait returns the time until the count is under limit.
func (l Log) Wait(s table.State, now int64, limit int) time.Duration {
	st := stamps(s)
	if st.len() < limit {
		return 0
	}
	return time.Duration(max(st.at(st.len()-limit)+l.window-now, 0))
}

// Add counts a request. Only the newest `limit` times matter, and are kept.
func (l Log) Add(c *table.Cell, now int64, limit int) {
	old := stamps(c.State)
	keep := min(l.Used(c.State, now), limit-1)
	if keep == 0 {
		setWord(c, now+1)
		return
	}
	first := old.len() - keep
	if room := len(old.Block) / stampBytes; keep < room && keep >= room/8 {
		c.SetTime(uint32(old.offset(first)/stampBytes<<16 | (keep + 1)))
	} else {
		c.Spill(uint32(keep+1), l.BlockBytes(min(2*keep+1, limit)))
		for i := range keep {
			le.PutUint64(c.Block[i*stampBytes:], uint64(old.at(first+i)))
		}
	}
	le.PutUint64(c.Block[stamps(c.State).offset(keep):], uint64(now))
}

// Standing returns all but the Limit of a key's standing.
func (l Log) Standing(s table.State, at int64) table.Standing {
	newest := stamps(s).at(stamps(s).len() - 1)
	return table.Standing{Expires: newest + l.window, Seen: newest, Used: l.Used(s, at)}
}
