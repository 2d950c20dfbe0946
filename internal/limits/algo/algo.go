// Package algo is the arithmetic of each limit, over one key's state and a time.
// It has no lock, map or clock. Times are Unix nanoseconds and, for one key,
// never run backwards.
//
// Every algorithm looks first and counts after: Wait changes nothing and
// returns 0 if a request may pass, and Add counts one whatever the limit. Take, where
// there is one, does both at less cost. State does not depend on the limit, so
// the limit may change between calls.
package algo

import (
	"encoding/binary"
	"time"

	"github.com/ccguard/ccguard/internal/limits/table"
)

const millisecond = int64(time.Millisecond)

var le = binary.LittleEndian

func ceilDiv(a, b int64) int64 { return (a + b - 1) / b }

// word reads a state's two halves as one number.
func word(s table.State) int64 { return int64(s.Time)<<32 | int64(s.Data) }

func setWord(c *table.Cell, w int64) { c.Set(uint32(w>>32), uint32(w)) }
