package respond

import (
	"strconv"
	"sync/atomic"
)

// decimals remembers numbers as text. Header values outlive the Reply, so they
// cannot be views of its buffer, and a flood asks for the same few again and
// again. There is a slot for every second of an hour.
var decimals [4096]atomic.Pointer[spelling]

type spelling struct {
	n    int
	text string
}

// decimal is strconv.Itoa, without an allocation for a number seen lately.
func decimal(n int) string {
	slot := &decimals[uint(n)%uint(len(decimals))]
	s := slot.Load()
	if s == nil || s.n != n {
		s = &spelling{n, strconv.Itoa(n)}
		slot.Store(s)
	}
	return s.text
}
