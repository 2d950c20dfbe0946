// Package tally counts events from many cores at once, without the cores
// fighting over one cache line.
package tally

import (
	"sync/atomic"
	"unsafe"
)

const (
	// Kinds is how many counters a Tally has: two cache lines' worth.
	Kinds = 16
	// Stripes is how many copies of them it keeps.
	Stripes     = 1 << stripeBits
	stripeBits  = 4
	stripeAfter = 1 << 10
)

// Tally is a set of counters. The zero value is ready. It has one copy until it has counted stripeAfter of a kind.
type Tally struct {
	stripes atomic.Pointer[stripes]
	first   [Kinds]atomic.Uint32
}

type stripes [Stripes][Kinds]atomic.Uint64

// Add counts one event, and returns a number that goes up by one with each of
// the calling goroutine's events of that kind.
func (t *Tally) Add(kind int) uint64 {
	if s := t.stripes.Load(); s != nil {
		return s[Stripe()][kind].Add(1)
	}
	n := t.first[kind].Add(1)
	if n >= stripeAfter {
		t.stripes.CompareAndSwap(nil, new(stripes))
	}
	return uint64(n)
}

// Stripe returns a number under Stripes that seldom changes for one goroutine, and mostly differs between two.
func Stripe() uint64 {
	// Go names no goroutine or core, but each goroutine has its own stack.
	var local byte
	stack := uint64(uintptr(unsafe.Pointer(&local))) >> 11 //nolint:gosec // Only the address's value is used.
	return stack * 0x9e3779b97f4a7c15 >> (64 - stripeBits)
}

// Sum returns the count of a kind.
func (t *Tally) Sum(kind int) uint64 {
	sum := uint64(t.first[kind].Load())
	if s := t.stripes.Load(); s != nil {
		for i := range s {
			sum += s[i][kind].Load()
		}
	}
	return sum
}
