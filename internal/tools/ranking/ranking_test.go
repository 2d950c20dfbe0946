package ranking

import (
	"strconv"
	"strings"
	"testing"
)

func TestTableKeepsHeavyKeysThroughChurn(t *testing.T) {
	table := NewTable[int](64, func(n *int64) int64 { return *n })
	for i := range 10_000 {
		*table.Get(i)++
		if i%10 == 0 {
			*table.Get(-1)++
		}
		if i == 50 && !table.Complete() {
			t.Error("forgot before it was full")
		}
	}
	if top := table.Heaviest(); *top[0] != 1000 || len(top) > 64 || table.Complete() {
		t.Errorf("heaviest %d of %d records, complete: %t", *top[0], len(top), table.Complete())
	}
}

func TestFrequentFindsALateFavourite(t *testing.T) {
	var f Frequent
	for i := range 1000 {
		f.Add([]byte(strconv.Itoa(i)))
	}
	long := strings.Repeat("a", 2*MaxText)
	for i := range 1000 {
		f.Add([]byte(long))
		f.Add([]byte(long))
		f.Add([]byte(strconv.Itoa(i)))
	}
	if top := f.Top(); top[0] != (Count{long[:MaxText], 2000}) || top[1].Count != 1 {
		t.Errorf("got %v", top)
	}
}
