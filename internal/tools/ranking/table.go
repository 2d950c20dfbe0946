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
		t.sort()
		keep := t.capacity / 2
		for _, r := range t.records[keep:] {
			delete(t.byKey, r.key)
		}
		t.records, t.forgot = slices.Delete(t.records, keep, len(t.records)), true
	}
	v := new(V)
	t.byKey[k] = v
	t.records = append(t.records, record[K, V]{key: k, value: v})
	return v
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
