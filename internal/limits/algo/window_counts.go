package algo

import (
	"math"
	"math/bits"

	"github.com/ccguard/ccguard/internal/limits/table"
)

// The three forms in which a window keeps its counts. In each, age 0 is the
// newest sub-window that was used, and only ages up to `oldest` still count.

// few is up to three counts in one word, newest first. The type window draws the layout.
type few uint32

const (
	fewCounts = 3
	maxNewest = 1<<7 - 1
	maxOlder  = 1<<5 - 1
)

func (f few) at(i int) (age, count int) {
	if i == 0 {
		return 0, int(f & maxNewest)
	}
	f >>= 7 + 12*(i-1)
	return int(f & 127), int(f >> 7 & maxOlder)
}

func (f few) sum(oldest int) int {
	if oldest < 0 {
		return 0
	}
	sum := int(f & maxNewest)
	for f >>= 7; f != 0 && int(f&127) <= oldest; f >>= 12 {
		sum += int(f >> 7 & maxOlder)
	}
	return sum
}

// frees returns the age that must expire for more than excess to be freed.
func (f few) frees(oldest, excess int) int {
	for i := fewCounts - 1; i > 0 && f > maxNewest; i-- {
		if age, n := f.at(i); age <= oldest {
			if excess -= n; excess < 0 {
				return age
			}
		}
	}
	return 0
}

// add ages the counts by shift and adds n to the newest, if the result fits.
func (f few) add(shift, oldest, n int) (few, bool) {
	if shift == 0 {
		return f + few(n), int(f&maxNewest)+n <= maxNewest
	}
	next := few(n)
	for i := range fewCounts {
		age, count := f.at(i)
		if count == 0 || age > oldest {
			break
		}
		if i == fewCounts-1 || count > maxOlder {
			return 0, false
		}
		next |= few(count<<7|(age+shift)) << (7 + 12*i)
	}
	return next, n <= maxNewest
}

// scattered is small counts in unary. From the lowest bit up, each sub-window is
// a 1 for every request and then a 0. Ten buckets leave room for 21 requests.
type scattered uint32

const (
	scatteredFlag = 1 << scatteredBits
	scatteredBits = 31
)

// live cuts the ages after oldest off.
func (s scattered) live(oldest int) scattered {
	s &^= scatteredFlag
	if bits.Len32(uint32(s))-s.sum() <= oldest {
		return s
	}
	if oldest < 0 {
		return 0
	}
	ends := ^s
	for range oldest {
		ends &= ends - 1
	}
	return s & (ends&-ends - 1)
}

// The methods below take what live returned.

func (s scattered) sum() int { return bits.OnesCount32(uint32(s)) }

func (s scattered) frees(excess int) int {
	for range excess {
		s &^= 1 << (bits.Len32(uint32(s)) - 1)
	}
	return bits.Len32(uint32(s)) - s.sum()
}

func (s scattered) add(shift, n int) (scattered, bool) {
	if bits.Len32(uint32(s))+shift+n > scatteredBits {
		return 0, false
	}
	return s<<(shift+n) | (1<<n - 1), true
}

// scatter returns the counts up to oldest in unary, if they fit.
func (f few) scatter(oldest int) (s scattered, ok bool) {
	older := 0
	for i := fewCounts - 1; i >= 0; i-- {
		if age, n := f.at(i); n > 0 && age <= oldest {
			if s, ok = s.add(max(older-age, 0), n); !ok {
				return 0, false
			}
			older = age
		}
	}
	return s, true
}

// A ring has a counter for every age, after one for their total. Counters take
// 1, 2 or 4 bytes, as the total requires.
type ring struct {
	b     []byte
	width int
}

const totalAge = -1

func widthFor(count int) int {
	switch {
	case count <= math.MaxUint8:
		return 1
	case count <= math.MaxUint16:
		return 2
	}
	return 4
}

func (w *window) ring(block []byte) ring {
	width := 1
	for width*int(w.buckets+2) < len(block) {
		width *= 2
	}
	return ring{block, width}
}

func (r ring) get(age int) int {
	switch r.width {
	case 1:
		return int(r.b[age+1])
	case 2:
		return int(le.Uint16(r.b[(age+1)*2:]))
	}
	return int(le.Uint32(r.b[(age+1)*4:]))
}

func (r ring) set(age, n int) {
	switch r.width {
	case 1:
		r.b[age+1] = byte(n)
	case 2:
		le.PutUint16(r.b[(age+1)*2:], uint16(n))
	default:
		le.PutUint32(r.b[(age+1)*4:], uint32(n))
	}
}

// sum takes the ages after oldest, up to last, from the total.
func (r ring) sum(oldest, last int) int {
	if oldest < 0 {
		return 0
	}
	sum := r.get(totalAge)
	for age := last; age > oldest; age-- {
		sum -= r.get(age)
	}
	return sum
}

func (r ring) frees(oldest, excess int) int {
	for ; oldest > 0; oldest-- {
		if excess -= r.get(oldest); excess < 0 {
			break
		}
	}
	return oldest
}

// add ages the counts by shift, after which they sum to used, and adds n to the newest.
func (r ring) add(shift, used, n int) {
	if shift > 0 {
		counts := r.b[r.width:]
		copy(counts[shift*r.width:], counts)
		clear(counts[:shift*r.width])
	}
	r.set(0, r.get(0)+n)
	r.set(totalAge, used+n)
}

// addInline adds to the counts in Data, if either form can hold the result.
func addInline(data uint32, shift, oldest, n int) (uint32, bool) {
	var s scattered
	fits := true
	if data >= scatteredFlag {
		s = scattered(data).live(oldest)
	} else if f, ok := few(data).add(shift, oldest, n); ok {
		return uint32(f), true
	} else {
		s, fits = few(data).scatter(oldest)
	}
	s, ok := s.add(shift, n)
	return uint32(s | scatteredFlag), fits && ok
}

// eachCount visits the sub-windows that have a count, newest first.
func (w *window) eachCount(s table.State, visit func(age, n int)) {
	switch {
	case s.Block != nil:
		for age := range int(w.buckets) + 1 {
			if n := w.ring(s.Block).get(age); n > 0 {
				visit(age, n)
			}
		}
	case s.Data >= scatteredFlag:
		for age, rest := 0, s.Data&^scatteredFlag; rest != 0; age++ {
			n := bits.TrailingZeros32(^rest)
			if rest >>= n + 1; n > 0 {
				visit(age, n)
			}
		}
	default:
		for i := range fewCounts {
			if age, n := few(s.Data).at(i); n > 0 {
				visit(age, n)
			}
		}
	}
}

// widen moves the counts to a ring whose counters can hold count.
func (w *window) widen(c *table.Cell, count int) {
	old := c.State
	c.Spill(old.Time, w.ringBytes(count))
	w.eachCount(old, w.ring(c.Block).set)
}
