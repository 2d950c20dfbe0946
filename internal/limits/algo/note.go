package algo

import (
	"time"

	"github.com/ccguard/ccguard/internal/limits/table"
)

// Note is a small number that a key carries until a deadline, such as its
// strikes. Its state is | deadline in microseconds 52 | number 11 |.
type Note struct{}

const (
	noteBits    = 11
	microsecond = int64(time.Microsecond)
)

// Get returns the number and its deadline, or zeros once that has come.
func (Note) Get(s table.State, now int64) (n int, until int64) {
	if until = word(s) >> noteBits * microsecond; until <= now {
		return 0, 0
	}
	return int(s.Data % (1 << noteBits)), until
}

// Set stores a number under 2048. The deadline is rounded down, so no wait that was promised grows.
func (Note) Set(c *table.Cell, n int, until int64) {
	setWord(c, until/microsecond<<noteBits|int64(n))
}

// Assess ranks a note with the keys at their limit, since only those get one.
func (n Note) Assess(s table.State, at int64) table.Standing {
	_, until := n.Get(s, at)
	return table.Standing{Expires: until}
}
