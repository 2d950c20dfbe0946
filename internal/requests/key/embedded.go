package key

import (
	"encoding/binary"
	"net/netip"
)

// The IPv6 networks whose addresses carry an IPv4 client's.
const (
	nat64Top     = 0x0064_ff9b_0000_0000 // 64:ff9b::/96, RFC 6052
	teredoTop    = 0x2001_0000           // 2001::/32, RFC 4380
	sixToFourTop = 0x2002                // 2002::/16, RFC 3056
	// sixToFourBits is where the IPv4 address ends in a 6to4 one.
	sixToFourBits = 48
)

// Embedded returns the IPv4 address that a NAT64, Teredo or 6to4 address carries.
func Embedded(a netip.Addr) (netip.Addr, bool) { return Literal(a).embedded() }

// embedded passes over private addresses. These schemes cannot carry one, and a
// made-up address must not get what an operator grants to their own network.
func (k Key) embedded() (netip.Addr, bool) {
	var inner uint32
	switch bits, isNetwork := k.Bits(); {
	case !isNetwork:
		return netip.Addr{}, false
	case k.hi>>48 == sixToFourTop && bits >= sixToFourBits:
		inner = uint32(k.hi >> 16)
	case k.hi>>32 == teredoTop && bits == 128:
		inner = ^uint32(k.lo)
	case k.hi == nat64Top && k.lo>>32 == 0 && bits == 128:
		inner = uint32(k.lo)
	default:
		return netip.Addr{}, false
	}
	var b [4]byte
	binary.BigEndian.PutUint32(b[:], inner)
	a := netip.AddrFrom4(b)
	return a, a.IsGlobalUnicast() && !a.IsPrivate()
}

// Unwrapped returns the IPv4 address that all of the network k carries, or else k.
func (k Key) Unwrapped() Key {
	if inner, ok := k.embedded(); ok {
		return Literal(inner)
	}
	return k
}
