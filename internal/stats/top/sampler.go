package top

import (
	"math"
	"math/bits"
	"sync/atomic"
	"time"
)

const (
	// samplesPerSecond is the sample's size from which it starts to thin out.
	samplesPerSecond = 1024
	// A Sparse sample takes sparseBurst events at that rate, and then sparsePerSecond.
	sparseBurst, sparsePerSecond = 4096, 32
)

// Sampler picks the events to count. The zero value is ready. Only Wants is safe for concurrent use.
type Sampler struct {
	// One event in 1<<thinning is sampled.
	thinning atomic.Uint32
	_        [60]byte // every event reads that, so it has a cache line to itself

	// Sparse is for events that go on all day.
	Sparse bool
	second int64 // when the current second began
	seen   uint64
	spent  int64 // of sparseBurst
	_      [32]byte
}

// Wants reports whether the event with the given serial number belongs to the sample.
func (s *Sampler) Wants(serial uint64) bool {
	// Multiples of the golden ratio spread evenly, yet fall in step with no traffic pattern.
	return serial*0x9e3779b97f4a7c15 <= math.MaxUint64>>(s.thinning.Load()&63)
}

// Take notes an event that was wanted, and returns how many it stands for.
func (s *Sampler) Take(now int64) uint64 {
	n := uint64(1) << s.thinning.Load()
	s.Advance(now)
	s.spent++
	if s.seen += n; s.seen >= n*(2*samplesPerSecond+1) {
		s.thinning.Add(1)
	}
	return n
}

// Advance lets time pass, so that the sample thickens again after a flood.
func (s *Sampler) Advance(now int64) {
	if seconds := (now - s.second) / int64(time.Second); seconds > 0 {
		rate := int64(samplesPerSecond)
		if s.spent = min(max(s.spent-seconds*sparsePerSecond, 0), sparseBurst); s.Sparse {
			rate = min(rate, max(sparseBurst-s.spent, sparsePerSecond))
		}
		s.thinning.Store(uint32(bits.Len64(s.seen / uint64(seconds*rate))))
		s.second, s.seen = now, 0
	}
}
