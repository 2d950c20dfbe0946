package main

import (
	"runtime/metrics"
	"testing"
)

func TestGarbageGetsAFixedRoomUntilTheHeapIsLarge(t *testing.T) {
	for live, want := range map[uint64]int{0: 800, 4 << 20: 800, 16 << 20: 200, 64 << 20: 50, 8 << 30: 25} {
		if got := gcPercent(live); got != want {
			t.Errorf("%d live bytes: GOGC %d, want %d", live, got, want)
		}
	}
}

func TestPacerLeavesGOGCAlone(t *testing.T) {
	setting := func() uint64 {
		sample := []metrics.Sample{{Name: "/gc/gogc:percent"}}
		metrics.Read(sample)
		return sample[0].Value.Uint64()
	}
	before := setting()
	t.Setenv("GOGC", "100")
	if newPacer(); setting() != before {
		t.Errorf("GOGC is set, yet became %d", setting())
	}
	t.Setenv("GOGC", "")
	if p := newPacer(); setting() != uint64(p.percent) || p.percent == 0 {
		t.Errorf("GOGC is %d, and the pacer chose %d", setting(), p.percent)
	}
}
