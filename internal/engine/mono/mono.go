// Package mono is a faster monotonic clock. With the system's clock, a decision
// by one rule takes a third longer.
//
// Where Linux vouches for the processor's time-stamp counter, the system's
// clock is read once a millisecond, and the counter fills in between. A result
// is used only if it falls within that millisecond, so a counter that jumps, or
// a calibration that is read half-written, just causes another system reading.
// Results may be out of order by the error of the calibration, some nanoseconds.
package mono

import (
	"math/bits"
	"sync"
	"sync/atomic"
	"time"
)

const (
	span = uint64(time.Millisecond)
	// baseline is the least time over which the counter's rate is measured.
	baseline = int64(50 * time.Millisecond)
	// slowReading is how many ticks show that a reading was interrupted.
	slowReading = 1 << 10
)

var (
	start   = time.Now()
	startNs = start.UnixNano()

	// The time is offset + ticks×scale/2^64. Until scale is known that is never near checked.
	offset, checked atomic.Int64
	scale           atomic.Uint64

	calibration struct {
		sync.Mutex
		ticks uint64
		ns    int64
	}
)

// Now returns Unix nanoseconds: the wall clock at the start of the process, moved on by the monotonic one.
func Now() int64 {
	if !hasCounter {
		return system()
	}
	ns, _ := bits.Mul64(ticks(), scale.Load())
	if now := offset.Load() + int64(ns); uint64(now-checked.Load()) < span {
		return now
	}
	return calibrate()
}

func system() int64 { return startNs + int64(time.Since(start)) }

func calibrate() int64 {
	before := ticks()
	now := system()
	at := ticks()
	c := &calibration
	if at-before > slowReading || !c.TryLock() {
		return now
	}
	defer c.Unlock()
	if ns, elapsed := now-c.ns, at-c.ticks; ns >= baseline {
		var rate uint64
		// A counter under 1 GHz, or one that went backwards, is of no use.
		if c.ns != 0 && at > c.ticks && uint64(ns) < elapsed {
			rate, _ = bits.Div64(uint64(ns), 0, elapsed)
		}
		scale.Store(rate)
		c.ticks, c.ns = at, now
	}
	if ns, _ := bits.Mul64(at, scale.Load()); ns != 0 {
		offset.Store(now - int64(ns))
		checked.Store(now)
	} else {
		offset.Store(-1)
	}
	return now
}

func init() { offset.Store(-1) }
