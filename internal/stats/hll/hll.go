// Package hll estimates how many different hashes were seen lately.
//
// It is a HyperLogLog whose Add takes no lock and, for all but a few hashes,
// writes nothing, so that it can see every request of a flood. Its standard
// error is 2.3%.
package hll

import (
	"math"
	"math/bits"
	"sync"
	"sync/atomic"
	"time"
)

const (
	indexBits = 11
	registers = 1 << indexBits
	// A Window forgets a fifth of its span at a time.
	slices = 5
)

// slice packs four one-byte registers to a word.
type slice [registers / 4]atomic.Uint32

// Window covers the last four to five fifths of its span, never more. It takes no memory while it is empty.
type Window struct {
	current atomic.Pointer[slice]
	step    int64

	mu     sync.Mutex // guards what follows, and changes to current
	epoch  int64
	used   int64 // the last epoch with a hash
	slices [slices]*slice
}

// New returns a window that starts at now, in Unix nanoseconds.
func New(span time.Duration, now int64) *Window {
	w := &Window{step: int64(span) / slices}
	w.Advance(now)
	return w
}

// Add notes a well-mixed hash.
func (w *Window) Add(hash uint64) {
	index, current := hash>>(64-indexBits), w.current.Load()
	if current == nil {
		current = w.open()
	}
	word, shift := &current[index/4], index%4*8
	rank := uint32(bits.TrailingZeros64(hash|1<<(64-indexBits))) + 1
	for {
		old := word.Load()
		if old>>shift&0xff >= rank || word.CompareAndSwap(old, old&^(0xff<<shift)|rank<<shift) {
			return
		}
	}
}

func (w *Window) open() *slice {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.current.Load() == nil {
		// A second slice shows steady traffic, which should allocate no more.
		steady := w.slices != [slices]*slice{}
		for i := range w.slices {
			if w.slices[i] == nil && (steady || int64(i) == w.epoch%slices) {
				w.slices[i] = new(slice)
			}
		}
		w.used = w.epoch
		w.current.Store(w.slices[w.epoch%slices])
	}
	return w.current.Load()
}

// Advance forgets what is too old at now.
func (w *Window) Advance(now int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for w.epoch = max(w.epoch, now/w.step-slices); w.epoch < now/w.step; {
		w.epoch++
		w.current.Store(nil)
		if next := w.slices[w.epoch%slices]; w.epoch-w.used >= slices {
			w.slices = [slices]*slice{}
		} else if next != nil {
			for i := range next {
				next[i].Store(0)
			}
		}
	}
}

// Estimate returns the number of different hashes in the window.
func (w *Window) Estimate() int {
	w.mu.Lock()
	kept := w.slices
	w.mu.Unlock()
	if kept == [slices]*slice{} {
		return 0
	}
	var sum float64
	empty := 0
	for i := range registers / 4 {
		var ranks [4]byte
		for _, s := range kept {
			if s == nil {
				continue
			}
			for j, word := 0, s[i].Load(); word != 0; j, word = j+1, word>>8 {
				ranks[j] = max(ranks[j], byte(word))
			}
		}
		if ranks == [4]byte{} {
			sum, empty = sum+4, empty+4
			continue
		}
		for _, rank := range ranks {
			sum += 1 / float64(uint64(1)<<rank)
			if rank == 0 {
				empty++
			}
		}
	}
	// The constants are those of Flajolet, Fusy, Gandouet and Meunier (2007).
	const m, alpha = registers, 0.7213 / (1 + 1.079/registers)
	estimate := alpha * m * m / sum
	if estimate < 2.5*m && empty > 0 {
		estimate = m * math.Log(m/float64(empty))
	}
	return int(math.Round(estimate))
}
