// Package agenda orders values by time.
package agenda

import "container/heap"

// Agenda hands out values earliest first, and in the order added among equal
// times. It allocates nothing once it has reached its size. The zero Agenda is empty.
type Agenda[T any] struct {
	order  appointments
	values []T
	free   []int
	added  int64
}

// Add puts v on the agenda at the given time.
func (a *Agenda[T]) Add(at int64, v T) {
	slot := len(a.values)
	if n := len(a.free); n > 0 {
		slot, a.free = a.free[n-1], a.free[:n-1]
		a.values[slot] = v
	} else {
		a.values = append(a.values, v)
	}
	a.added++
	// Unlike heap.Push and heap.Pop, Fix does not box the element.
	a.order = append(a.order, appointment{at, a.added, slot})
	heap.Fix(&a.order, len(a.order)-1)
}

// Len returns the number of values.
func (a *Agenda[T]) Len() int { return len(a.order) }

// Due reports whether a value is set for now or earlier.
func (a *Agenda[T]) Due(now int64) bool { return len(a.order) > 0 && a.order[0].at <= now }

// Take removes the first value. The agenda must not be empty.
func (a *Agenda[T]) Take() (at int64, v T) {
	first := a.order[0]
	heap.Pop(&a.order)
	v, a.values[first.slot] = a.values[first.slot], v
	a.free = append(a.free, first.slot)
	return first.at, v
}

// appointment stands in the heap for a value, which may be large.
type appointment struct {
	at, sequence int64
	slot         int
}

type appointments []appointment

func (h *appointments) Len() int      { return len(*h) }
func (h *appointments) Swap(i, j int) { (*h)[i], (*h)[j] = (*h)[j], (*h)[i] }
func (h *appointments) Push(x any)    { *h = append(*h, x.(appointment)) }

func (h *appointments) Pop() any {
	*h = (*h)[:len(*h)-1]
	return nil
}

func (h *appointments) Less(i, j int) bool {
	a, b := &(*h)[i], &(*h)[j]
	return a.at < b.at || a.at == b.at && a.sequence < b.sequence
}
