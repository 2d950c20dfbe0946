package lists

import (
	"cmp"
	"encoding/binary"
	"math"
	"math/bits"
	"net/netip"
	"slices"
)

// point is an address as a 128-bit number. An IPv4 address takes the top 32 bits.
type point struct{ hi, lo uint64 }

func pointOf(a netip.Addr) (p point, is4 bool) {
	b := a.As16()
	p = point{binary.BigEndian.Uint64(b[:8]), binary.BigEndian.Uint64(b[8:])}
	if p.hi == 0 && p.lo>>32 == 0xffff {
		return point{hi: p.lo << 32}, true
	}
	return p, false
}

func (p point) before(q point) bool { return p.hi < q.hi || p.hi == q.hi && p.lo < q.lo }

// network is a listed prefix, in a form that the collector need not scan.
type network struct {
	first point
	bits  uint8
	is4   bool
	// exception takes it out of the networks around it.
	exception bool
}

func (n network) depth() depth {
	if n.exception {
		return unlisted
	}
	return depth(n.bits + 1)
}

// depth is the length of the longest listed prefix around an address, plus one.
type depth uint8

const unlisted depth = 0

func networkOf(p netip.Prefix) network {
	p = p.Masked()
	n := network{bits: uint8(p.Bits())}
	n.first, n.is4 = pointOf(p.Addr())
	if p.Addr().Is4In6() {
		n.bits -= 96
	}
	return n
}

// end returns the first point after n, unless n reaches the last address.
func (n network) end() (p point, ok bool) {
	lo, carry := bits.Add64(n.first.lo|uint64(math.MaxUint64)>>max(int(n.bits)-64, 0), 1, 0)
	hi, carry := bits.Add64(n.first.hi|uint64(math.MaxUint64)>>n.bits, 0, carry)
	return point{hi, lo}, carry == 0
}

// span is where a stretch of addresses with one depth starts. It ends where the next starts.
type span struct {
	first point
	depth depth
}

// flatten settles which network wins where, and returns spans that cover every address.
func flatten(networks []network) []span {
	// Outer networks sort before inner ones, and an exception after its equal.
	slices.SortFunc(networks, func(a, b network) int {
		switch {
		case a.first.before(b.first):
			return -1
		case b.first.before(a.first):
			return 1
		}
		return cmp.Or(cmp.Compare(a.bits, b.bits), cmp.Compare(b.depth(), a.depth()))
	})
	networks = slices.Compact(networks)
	spans := make([]span, 1, 2*len(networks)+1)
	mark := func(at point, d depth) {
		if spans[len(spans)-1].first == at {
			spans = spans[:len(spans)-1]
		}
		if len(spans) == 0 || spans[len(spans)-1].depth != d {
			spans = append(spans, span{at, d})
		}
	}
	var open []network // the networks around the current point
	closeUpTo := func(limit point) {
		for len(open) > 0 {
			end, ok := open[len(open)-1].end()
			if !ok || limit.before(end) {
				return
			}
			if open = open[:len(open)-1]; len(open) == 0 {
				mark(end, unlisted)
			} else {
				mark(end, open[len(open)-1].depth())
			}
		}
	}
	for _, n := range networks {
		closeUpTo(n.first)
		open = append(open, n)
		mark(n.first, n.depth())
	}
	closeUpTo(point{math.MaxUint64, math.MaxUint64})
	return spans
}
