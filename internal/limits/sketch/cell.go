package sketch

import "math/bits"

// A cell is one word, so that one compare-and-swap both rotates and counts:
//
//	63      48 47   43 42                          width       0
//	+---------+-------+--------+--------+--------+--------+---------+
//	|   tag   | width | 4 ago  | 3 ago  | 2 ago  | 1 ago  | current |
//	+---------+-------+--------+--------+--------+--------+---------+
//
// The tag is the low bits of the slice in which the cell was last written.
// Readers shift the counts by its age, so nothing is ever swept. A cell left
// unwritten for a multiple of 65,536 slices looks recent again for one window,
// which can only over-count.
//
// Width is the bit length of the largest count. The current count has that
// many bits and is always exact. The past ones share what is left, and are
// rounded up to fit: not at all below 256, by under 2% of the largest below
// 2,048, and by under 7% of it below 8 million.
type cell uint64

const (
	// pastSlices make up the window. The current slice comes on top of them.
	pastSlices = 4
	countBits  = 43
	widthBits  = 5
	widthMask  = 1<<widthBits - 1
	tagShift   = countBits + widthBits
	// maxCount is where a count stops. It is above every limit.
	maxCount = 1<<30 - 1
)

// counts holds a count for each slice, by age.
type counts [1 + pastSlices]uint32

// sum returns the total that will still be in the window some slices ahead.
func (c *counts) sum(ahead int) (total int64) {
	for _, n := range c[:len(c)-ahead] {
		total += int64(n)
	}
	return total
}

// pastFormat returns how many bits each past count has, and how many low ones it lacks.
// The masks change nothing, and spare each shift a range check.
func pastFormat(width uint) (size, dropped uint) {
	size = (countBits - width) / pastSlices & widthMask
	return size, (width - min(size, width)) & widthMask
}

func pack(c *counts, slice int64) cell {
	largest := max(c[0], c[1], c[2], c[3], c[4])
	width := uint(bits.Len32(largest))
	if _, dropped := pastFormat(width); (largest+1<<dropped-1)>>width != 0 {
		width++ // Rounding up would carry out of the field.
	}
	size, dropped := pastFormat(width)
	var word uint64
	for age := pastSlices; age > 0; age-- {
		word = word<<size | uint64(c[age]+1<<dropped-1)>>dropped
	}
	return cell(uint64(slice)<<tagShift | uint64(width)<<countBits | word<<width | uint64(c[0]))
}

// unpack sets c to the counts as they stand in a slice, which must not be
// before the one in which w was written.
func (w cell) unpack(c *counts, slice int64) {
	*c = counts{}
	age := w.age(slice)
	if age > pastSlices {
		return
	}
	width := w.width()
	size, dropped := pastFormat(width)
	c[age] = uint32(w & (1<<width - 1))
	w >>= width
	for age++; age <= pastSlices; age++ {
		c[age] = uint32(w&(1<<size-1)) << dropped
		w >>= size
	}
}

func (w cell) age(slice int64) uint16 { return uint16(slice) - uint16(w>>tagShift) }

func (w cell) width() uint { return uint(w >> countBits & widthMask) }

// raised returns w, whose counts in the slice are c, with the current one raised to count.
func (w cell) raised(c *counts, slice int64, count uint32) cell {
	if w.age(slice) == 0 && count>>w.width() == 0 {
		return w + cell(count-c[0])
	}
	c[0] = count
	return pack(c, slice)
}
