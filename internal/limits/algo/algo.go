// Package algo is the arithmetic of each limit, over one key's state in a table.
// It has no lock, map or clock: the caller has locked the key's shard, whose
// time is in Unix nanoseconds and never runs backwards.
//
// An algorithm is one file that registers it and, if nodes share it, a Lua file
// with the same arithmetic.
package algo

import (
	"encoding/binary"
	"time"

	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/limits/table"
)

// Algorithm counts the requests of one rule's keys. It looks first and counts
// after. State does not depend on the limit, so the limit may change between calls.
type Algorithm interface {
	// Wait returns the time until a request may pass, or 0. It changes nothing.
	// The cost must be within the limit's Capacity.
	Wait(r table.Ref, l *Limit, c Cost) time.Duration
	// Add counts a request, whatever the limit.
	Add(r table.Ref, l *Limit, c Cost)
	// Usage returns how much of the Capacity a key has taken, and the time until it gets some back.
	Usage(r table.Ref, l *Limit) (used int, reset time.Duration)
	// Retention returns all but the Limit of a key's claim to its memory.
	Retention(s table.State, at int64, l *Limit) table.Retention
	// BlockBytes returns what a key that has used count needs beside its slot.
	BlockBytes(count int) int
	// Describe says what a rule allows one key, to follow "Each address gets".
	Describe(rule *config.Rule) string
}

// Cost is how one request counts.
type Cost struct {
	// N is at least 1.
	N int
	// Value is a digest of the rule's Part, if it has one. For a Leasing algorithm it is the lease's id.
	Value uint64
}

// Limit is the part of a rule that can change without loss of its counts.
type Limit struct {
	// Count is the rate's, and Capacity the most that a key may have used at once.
	Count, Capacity int
	// Full is Count before `adaptive` lowered it.
	Full int
	// Queue is the longest wait for which a request is held and not refused.
	Queue time.Duration
}

// LimitOf returns a percentage of the limit of a rule, whose defaults are filled in.
// It leaves room for the rule's largest cost.
func LimitOf(rule *config.Rule, percent int) Limit {
	scale := func(n int) int { return int(max(int64(n)*int64(percent)/100, 1)) }
	l := Limit{Count: scale(rule.Rate.Count), Full: rule.Rate.Count, Queue: time.Duration(rule.Queue)}
	switch {
	case rule.Burst > 0:
		l.Capacity = max(scale(rule.Burst), rule.LargestCost())
	case rule.Queue > 0: // one request that passes, and those that wait behind it
		l.Capacity = int(float64(rule.Queue)/float64(rule.Rate.Window)*float64(l.Count)) + 1
	default:
		l.Count = max(l.Count, rule.LargestCost())
		l.Capacity = l.Count
	}
	return l
}

// Gated is an algorithm that table.Take can apply, at a cost of 1.
type Gated interface {
	// Take is Wait and, if that is 0, Add.
	Take(r table.Ref, l *Limit) time.Duration
	// Free is that of table.Limiter.
	Free(r table.Ref, l *Limit) (n int, until int64)
}

// Queueing is an algorithm whose requests wait for their turn.
type Queueing interface {
	// Return takes back the count of a request that has left, and returns by how much later turns move up.
	Return(r table.Ref, l *Limit, c Cost) time.Duration
}

// Estimating is an algorithm that counts in memory of its own, the rule's Size, and not in the table.
type Estimating interface {
	// Saturated reports whether it has too many keys to be accurate. It needs no lock.
	Saturated(now int64, l *Limit) bool
}

var constructors = map[config.Algorithm]func(*config.Rule) Algorithm{}

// New returns the algorithm of a rule, whose defaults are filled in, or nil if
// it has none. It takes next to no memory until it is used.
func New(rule *config.Rule) Algorithm {
	if rule.Algorithm == "" {
		return nil
	}
	return constructors[rule.Algorithm](rule)
}

// Is reports whether a rule's algorithm is a T, such as Shared or Estimating.
func Is[T any](rule *config.Rule) bool {
	_, is := New(rule).(T)
	return is
}

// LargestBlock returns what a key at the rule's limit needs beside its slot.
func LargestBlock(rule *config.Rule) int {
	return New(rule).BlockBytes(LimitOf(rule, 100).Capacity)
}

const (
	microsecond = int64(time.Microsecond)
	millisecond = int64(time.Millisecond)
)

var le = binary.LittleEndian

func ceilDiv(a, b int64) int64 { return (a + b - 1) / b }

// usage is the Usage of an algorithm whose Wait is for room within the Capacity.
func usage(a Algorithm, r table.Ref, l *Limit, used int) (int, time.Duration) {
	if used = min(used, l.Capacity); used == 0 {
		return 0, 0
	}
	return used, a.Wait(r, l, Cost{N: l.Capacity - used + 1})
}
