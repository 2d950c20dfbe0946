// Package ranking keeps the weightiest of an unbounded number of things in bounded memory.
package ranking

import (
	"cmp"
	"slices"
)

// Table keeps a record for each key, up to a capacity. When it is full, it
// forgets the lighter half. A key that returns after that starts afresh, so
// counts in records are exact while Complete holds, and otherwise never too high.
type Table[K comparable, V any] struct {
	capacity int
	weight   func(*V) int64
	byKey    map[K]*V
	// records is in order of first sight, which breaks ties the same way in every run.
	records []record[K, V]
	forgot  bool
	weights []int64 // forget's, kept for their room
}

type record[K comparable, V any] struct {
	key    K
	value  *V
	weight int64
}

// NewTable returns an empty table.
func NewTable[K comparable, V any](capacity int, weight func(*V) int64) *Table[K, V] {
	return &Table[K, V]{capacity: capacity, weight: weight, byKey: map[K]*V{}}
}

// Get returns the record of k, which is the zero V at first.
func (t *Table[K, V]) Get(k K) *V {
	if v := t.byKey[k]; v != nil {
		return v
	}
	if len(t.records) >= t.capacity {
		t.forget()
	}
	v := new(V)
	t.byKey[k] = v
	t.records = append(t.records, record[K, V]{key: k, value: v})
	return v
}

// forget keeps the heavier half. It sorts only the weights, which is several times faster than sorting the records.
func (t *Table[K, V]) forget() {
	t.weights = t.weights[:0]
	for i := range t.records {
		t.records[i].weight = t.weight(t.records[i].value)
		t.weights = append(t.weights, t.records[i].weight)
	}
	slices.Sort(t.weights)
	kept := t.weights[len(t.weights)-max(t.capacity/2, 1):]
	ties := len(kept) // how many of the lightest that stay
	if i := slices.IndexFunc(kept, func(w int64) bool { return w > kept[0] }); i >= 0 {
		ties = i
	}
	t.records = slices.DeleteFunc(t.records, func(r record[K, V]) bool {
		if r.weight == kept[0] {
			ties--
		}
		drop := r.weight < kept[0] || r.weight == kept[0] && ties < 0
		if drop {
			delete(t.byKey, r.key)
		}
		return drop
	})
	t.forgot = true
}

// Complete reports whether the table has forgotten nothing.
func (t *Table[K, V]) Complete() bool { return !t.forgot }

// Heaviest returns all records, heaviest first.
func (t *Table[K, V]) Heaviest() []*V {
	t.sort()
	values := make([]*V, len(t.records))
	for i, r := range t.records {
		values[i] = r.value
	}
	return values
}

func (t *Table[K, V]) sort() {
	for i := range t.records {
		t.records[i].weight = t.weight(t.records[i].value)
	}
	slices.SortStableFunc(t.records, func(a, b record[K, V]) int { return cmp.Compare(b.weight, a.weight) })
}
