// Package timeheap orders values by time.
package timeheap

import "container/heap"

// Heap hands out values earliest first, and in the order added among equal
// times. It allocates nothing once it has reached its size. The zero Heap is empty.
type Heap[T any] struct {
	order  entries
	values []T
	free   []int
	added  int64
}

// Add puts v in the heap at the given time.
func (h *Heap[T]) Add(at int64, v T) {
	slot := len(h.values)
	if n := len(h.free); n > 0 {
		slot, h.free = h.free[n-1], h.free[:n-1]
		h.values[slot] = v
	} else {
		h.values = append(h.values, v)
	}
	h.added++
	// Unlike heap.Push and heap.Pop, Fix does not box the element.
	h.order = append(h.order, entry{at, h.added, slot})
	heap.Fix(&h.order, len(h.order)-1)
}

// Len returns the number of values.
func (h *Heap[T]) Len() int { return len(h.order) }

// Due reports whether a value is set for now or earlier.
func (h *Heap[T]) Due(now int64) bool { return len(h.order) > 0 && h.order[0].at <= now }

// Take removes the first value. The heap must not be empty.
func (h *Heap[T]) Take() (at int64, v T) {
	first := h.order[0]
	heap.Pop(&h.order)
	v, h.values[first.slot] = h.values[first.slot], v
	h.free = append(h.free, first.slot)
	return first.at, v
}

// entry stands in the heap for a value, which may be large.
type entry struct {
	at, sequence int64
	slot         int
}

type entries []entry

func (h *entries) Len() int      { return len(*h) }
func (h *entries) Swap(i, j int) { (*h)[i], (*h)[j] = (*h)[j], (*h)[i] }
func (h *entries) Push(x any)    { *h = append(*h, x.(entry)) }

func (h *entries) Pop() any {
	*h = (*h)[:len(*h)-1]
	return nil
}

func (h *entries) Less(i, j int) bool {
	a, b := &(*h)[i], &(*h)[j]
	return a.at < b.at || a.at == b.at && a.sequence < b.sequence
}
