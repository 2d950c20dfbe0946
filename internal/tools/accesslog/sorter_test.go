//go:build !race

// These read much on one goroutine, which the race detector would only slow.

package accesslog

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func TestLongRotatedLogsNewestFirst(t *testing.T) {
	entries, stats, err := readAll(logAt(2000, span(3000, 6000)...), logAt(2000, span(0, 3000)...))
	if err != nil || stats.Late != 0 || len(entries) != 6000 || entries[0].Target != "/0" {
		t.Errorf("%d entries, %+v, %v", len(entries), stats, err)
	}
}

func TestLateLinesAreSortedStably(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	seconds := make([]int, 6000)
	for i := range seconds {
		seconds[i] = i/50 - random.IntN(60)
	}
	entries, stats, err := readAll(logAt(2000, seconds...))
	sorted := slices.IsSortedFunc(entries, func(a, b Entry) int {
		return (seconds[a.Line-1]-seconds[b.Line-1])*len(seconds) + a.Line - b.Line
	})
	if err != nil || !sorted || len(entries) != len(seconds) || stats.Late != 0 {
		t.Errorf("sorted: %t, %d entries, %+v, %v", sorted, len(entries), stats, err)
	}
}

func TestVeryLateLineIsKeptAndCounted(t *testing.T) {
	entries, stats, err := readAll(logAt(2000, append(span(10, 3000), 0)...))
	i := slices.IndexFunc(entries, func(e Entry) bool { return e.Target == "/0" })
	if err != nil || stats.Late != 1 || i < 1 || !entries[i].Time.Equal(entries[i-1].Time) {
		t.Errorf("at %d, %+v, %v", i, stats, err)
	}
}

func TestOneWrongDateMovesNoOtherLine(t *testing.T) {
	entries, stats, err := readAll(logAt(2000, slices.Concat(span(0, 3000), []int{9e7, 3002, 3001}, span(3003, 6000))...))
	if err != nil || stats.Late != 0 || entries[3000].Target != "/3001" || entries[len(entries)-1].Target != "/90000000" {
		t.Errorf("%+v, %v", stats, err)
	}
}

func TestLogsJoinedNewestFirstAreRefused(t *testing.T) {
	_, _, err := readAll(logAt(2000, append(span(9000, 12000), span(0, 3000)...)...))
	if err == nil || !strings.HasPrefix(err.Error(), "log0:3001: time goes back") {
		t.Error(err)
	}
}
