package lists

import (
	"math/bits"
	"slices"
)

// table answers lookups, and never changes once built. A trie of a million
// prefixes takes a cache miss at each level and gives the collector a million
// pointers to follow; sorted spans under an index take two or three and give it none.
type table struct{ v4, v6 family }

func newTable(networks []network) table {
	var v4, v6 []network
	for _, n := range networks {
		if n.is4 {
			v4 = append(v4, n)
		} else {
			v6 = append(v6, n)
		}
	}
	return table{newFamily(flatten(v4)), newFamily(flatten(v6))}
}

func (t *table) lookup(p point, is4 bool) depth {
	if is4 {
		return t.v4.lookup(p)
	}
	return t.v6.lookup(p)
}

const (
	depthBits = 8
	// spansPerBucket is the average. They share a cache line.
	spansPerBucket = 4
	// crowded is the number of spans past which a bucket gets an index of its
	// own. Listed networks cluster, above all in IPv6.
	crowded = 32
)

// family holds the spans of IPv4 or of IPv6.
type family struct {
	// heads has a word for each span: the top 56 bits of its first address, then its depth.
	heads []uint64
	// firsts tells apart spans with the same top bits. It is nil if no span has
	// a lower bit set, as in IPv4.
	firsts []point
	// indexes[0] covers all spans.
	indexes []index
	buckets []bucket
}

// index cuts a stretch of addresses into buckets of equal width.
type index struct {
	base  uint64 // top bits of the first address of the first bucket
	shift uint8  // log2 of a bucket's width
	// Its buckets are family.buckets[offset:][:last+1]. One more marks their end.
	offset, last uint32
}

type bucket struct {
	// from is the first span that starts in this bucket or after it.
	from uint32
	// inner is the bucket's own index, or 0.
	inner uint32
}

func newFamily(spans []span) family {
	f := family{heads: make([]uint64, len(spans))}
	for i, s := range spans {
		f.heads[i] = s.first.hi>>depthBits<<depthBits | uint64(s.depth)
	}
	if slices.ContainsFunc(spans, func(s span) bool { return s.first.lo != 0 || s.first.hi%(1<<depthBits) != 0 }) {
		f.firsts = make([]point, len(spans))
		for i, s := range spans {
			f.firsts[i] = s.first
		}
	}
	f.addIndex(0, uint32(len(spans)))
	return f
}

func (f *family) top(span uint32) uint64 { return f.heads[span] >> depthBits }

// addIndex indexes the spans in [from, to), and returns the index's number.
func (f *family) addIndex(from, to uint32) uint32 {
	base, extent := f.top(from), f.top(to-1)-f.top(from)
	shift := max(0, bits.Len64(extent)-bits.Len32((to-from)/spansPerBucket))
	x := index{base: base, shift: uint8(shift), offset: uint32(len(f.buckets)), last: uint32(extent >> shift)}
	number := uint32(len(f.indexes))
	f.indexes = append(f.indexes, x)
	for b := range uint64(x.last) + 2 {
		for from < to && (f.top(from)-base)>>shift < b {
			from++
		}
		f.buckets = append(f.buckets, bucket{from: from})
	}
	for b := x.offset; b <= x.offset+x.last; b++ {
		if from, to := f.buckets[b].from, f.buckets[b+1].from; to-from > crowded && f.top(from) != f.top(to-1) {
			inner := f.addIndex(from, to) // This moves f.buckets.
			f.buckets[b].inner = inner
		}
	}
	return number
}

// lookup returns the depth of the last span that starts at or before p.
func (f *family) lookup(p point) depth {
	top := p.hi >> depthBits
	var b uint32
	for x := &f.indexes[0]; ; x = &f.indexes[f.buckets[b].inner] {
		b = x.offset + uint32(min((max(top, x.base)-x.base)>>x.shift, uint64(x.last)))
		if f.buckets[b].inner == 0 {
			break
		}
	}
	from, to := f.buckets[b].from, f.buckets[b+1].from
	for from < to {
		middle := (from + to) / 2
		if t := f.top(middle); t > top || t == top && f.firsts != nil && p.before(f.firsts[middle]) {
			to = middle
		} else {
			from = middle + 1
		}
	}
	return depth(f.heads[from-1] % (1 << depthBits))
}
