// Package sketch counts keys over a sliding window in fixed memory.
package sketch

import (
	"math/bits"
	"slices"
	"sync/atomic"
	"time"
)

const (
	// rows is how many cells a key has. More of them make it rarer that all
	// are shared with heavy keys, and make light keys fill the sketch sooner.
	rows = 3
	// samples is how many cells stand for all when the typical one is needed.
	samples = 63
	// cellSize is in bytes.
	cellSize = 8
)

// Sketch is a lock-free count-min sketch with conservative update. It trades
// accuracy for memory in one direction only: a count may be too high, because
// keys share cells and because a request counts for up to a quarter of a window
// too long, but is never too low.
//
// Once a flood has lifted the typical cell past half the limit, that would
// refuse everybody. The sketch is then saturated, and takes a key's count to be
// its excess over the typical cell.
//
// Times are Unix nanoseconds, and one that runs backwards counts as the latest
// seen. Hashes must be seeded and well mixed. To admit no more than the limit,
// a caller keeps others from counting the same key between its Wait and its Add.
type Sketch struct {
	cells       []atomic.Uint64
	rowLength   uint64
	sliceLength int64
	// latest is the newest slice that any caller has reached.
	latest atomic.Int64
	// medians caches typical, for now and for each slice ahead.
	medians [1 + pastSlices]atomic.Uint64
}

// New returns a sketch that takes size bytes.
func New(size int64, window time.Duration) *Sketch {
	rowLength := max(size/cellSize/rows, samples)
	return &Sketch{
		cells:       make([]atomic.Uint64, rows*rowLength),
		rowLength:   uint64(rowLength),
		sliceLength: max(1, (int64(window)+pastSlices-1)/pastSlices),
	}
}

// reading is a key's cells as one caller saw them.
type reading struct {
	slice  int64
	index  [rows]uint64
	words  [rows]cell
	counts [rows]counts
	// least is the estimate: the smallest count of each slice.
	least counts
}

func (s *Sketch) read(r *reading, hash uint64, now int64) {
	s.advance(now)
	for row := range uint64(rows) {
		// The low half of the product is what the column left unused of the hash.
		column, rest := bits.Mul64(hash, s.rowLength)
		r.index[row], hash = row*s.rowLength+column, rest*0x9e3779b97f4a7c15^hash>>32
		r.words[row] = cell(s.cells[r.index[row]].Load())
	}
	// Loaded after the cells, so that none of them was written in a later slice.
	r.slice = s.latest.Load()
	for row, w := range r.words {
		w.unpack(&r.counts[row], r.slice)
	}
	for age := range r.least {
		r.least[age] = min(r.counts[0][age], r.counts[1][age], r.counts[2][age])
	}
}

func (s *Sketch) advance(now int64) {
	for latest := s.latest.Load(); now >= (latest+1)*s.sliceLength; latest = s.latest.Load() {
		s.latest.CompareAndSwap(latest, now/s.sliceLength)
	}
}

// raise counts n requests by raising the cells that hold less than the new
// estimate. It fails if one of them has changed since it was read.
func (s *Sketch) raise(r *reading, n int) bool {
	count := uint32(min(int64(r.least[0])+int64(n), maxCount))
	for row := range rows {
		c := &r.counts[row]
		if c[0] >= count {
			continue
		}
		if !s.cells[r.index[row]].CompareAndSwap(uint64(r.words[row]), uint64(r.words[row].raised(c, r.slice, count))) {
			return false
		}
		if r.index[row] < samples {
			for i := range s.medians {
				s.medians[i].Store(0)
			}
		}
	}
	return true
}

// used returns the key's count as it will be some slices ahead, if nothing is added.
func (s *Sketch) used(r *reading, ahead, limit int) int64 {
	used := r.least.sum(ahead)
	if typical := s.typical(r.slice, ahead); saturates(typical, limit) {
		return max(used-typical, 0)
	}
	return used
}

func saturates(typical int64, limit int) bool { return 2*typical > int64(limit) }

// Count returns a key's count, at most the limit.
func (s *Sketch) Count(hash uint64, now int64, limit int) int {
	var r reading
	s.read(&r, hash, now)
	return int(min(s.used(&r, 0, limit), int64(limit)))
}

// Wait returns the time from which n more requests fit the limit, or 0 if they do.
func (s *Sketch) Wait(hash uint64, now int64, limit, n int) time.Duration {
	var r reading
	s.read(&r, hash, now)
	most := int64(limit - n)
	if s.used(&r, 0, limit) <= most {
		return 0
	}
	// From the far end, since a count can rise again when saturation ends.
	ahead := pastSlices
	for ahead > 0 && s.used(&r, ahead, limit) <= most {
		ahead--
	}
	return time.Duration((r.slice+int64(ahead)+1)*s.sliceLength - now)
}

// Add counts n requests whatever the limit.
func (s *Sketch) Add(hash uint64, now int64, n int) {
	var r reading
	for s.read(&r, hash, now); !s.raise(&r, n); {
		s.read(&r, hash, now)
	}
}

// Saturated reports whether the typical cell is past half the limit.
func (s *Sketch) Saturated(now int64, limit int) bool {
	s.advance(now)
	return saturates(s.typical(s.latest.Load(), 0), limit)
}

// medianBits hold the sum of a cell's counts. In the cache, the bits above them
// hold the slice for which it was worked out, plus one so that zero is no entry.
const medianBits = 34

// typical returns the median total of the first cells, which are as good as any
// others, as it will be some slices ahead. The result is kept until one of them
// is written or the slice ends.
func (s *Sketch) typical(slice int64, ahead int) int64 {
	if cached := s.medians[ahead].Load() ^ uint64(slice+1)<<medianBits; cached>>medianBits == 0 {
		return int64(cached)
	}
	var totals [samples]int64
	for i := range totals {
		var c counts
		w := s.cells[i].Load()
		cell(w).unpack(&c, s.latest.Load())
		if c == (counts{}) && w != 0 {
			// Or an old flood would seem to be back when the tags come round.
			s.cells[i].CompareAndSwap(w, 0)
		}
		totals[i] = c.sum(ahead)
	}
	slices.Sort(totals[:])
	median := totals[samples/2]
	s.medians[ahead].Store(uint64(slice+1)<<medianBits | uint64(median))
	return median
}
