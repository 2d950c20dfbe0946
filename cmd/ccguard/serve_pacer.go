package main

import (
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// The heap is mostly pointer-free tables, which cost a collection nothing,
// while gRPC makes garbage on every call. So the cost of collecting follows how
// often it happens, and a fixed room for garbage suits better than Go's share
// of the live heap: that is too little for a small table, and doubles a large one.
const (
	garbageRoom = 32 << 20
	// minPercent keeps a very large heap from being collected all the time.
	minPercent = 25
	// smallestHeap is the size that Go takes any smaller heap to have.
	smallestHeap = 4 << 20
	paceEvery    = 250 * time.Millisecond
)

// pacer steers the garbage collector, unless GOGC is set. GOMEMLIMIT holds either way.
type pacer struct {
	manual  bool
	percent int
}

func newPacer() *pacer {
	p := &pacer{manual: os.Getenv("GOGC") != ""}
	p.adjust()
	return p
}

func (p *pacer) adjust() {
	if p.manual {
		return
	}
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	// Setting it stops the world for a moment, so small drifts are left alone.
	if want := gcPercent(live[0].Value.Uint64()); 10*max(want-p.percent, p.percent-want) > p.percent {
		p.percent = want
		debug.SetGCPercent(want)
	}
}

func gcPercent(live uint64) int { return max(minPercent, int(100*garbageRoom/max(live, smallestHeap))) }
