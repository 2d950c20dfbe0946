package load

import "net/netip"

// TrustedProxy is where a request with no Client comes from.
var TrustedProxy = netip.MustParseAddr("127.0.0.1")

var (
	crawlerNetwork = netip.MustParsePrefix("192.0.2.0/24")
	webhookNetwork = netip.MustParsePrefix("198.51.100.0/24")
)

// oneInIPv6 is how many clients there are for each that has IPv6.
const oneInIPv6 = 5

// Users and bots are scattered over the same networks, so that no pattern tells
// them apart. No two have the same IPv4 address or IPv6 /64.
func userAddress(n int) netip.Addr { return scattered(2 * n) }
func botAddress(n int) netip.Addr  { return scattered(2*n + 1) }

func scattered(n int) netip.Addr {
	const mask = 1<<24 - 1
	x := uint32(n)
	for range 2 { // each step is a permutation of 24 bits
		x = (x*0x9e3779 + 0x7f4a7d) & mask
		x ^= x >> 12
	}
	a, b, c := byte(x>>16), byte(x>>8), byte(x)
	if x%oneInIPv6 == 0 {
		return netip.AddrFrom16([16]byte{0x20, 0x01, 0x0d, 0xb8, a, b, c, 15: 1})
	}
	return netip.AddrFrom4([4]byte{10, a, b, c})
}

// churningAddress never repeats. In turn it is anywhere, inside one IPv6 /64,
// and in a new /64 of one /48.
func churningAddress(n int) netip.Addr {
	a := [16]byte{0x20, 0x01, 0x0d, 0xb8, 0xff, 0xff, 7: 1, 13: byte(n >> 16), byte(n >> 8), byte(n)}
	switch n % 3 {
	case 0:
		return botAddress(n)
	case 1:
		a[5], a[6], a[7] = 0xfe, byte(n>>8), byte(n)
	}
	return netip.AddrFrom16(a)
}

// inNetwork returns the nth address of a /24, going round.
func inNetwork(network netip.Prefix, n int) netip.Addr {
	a := network.Addr().As4()
	a[3] = byte(n)
	return netip.AddrFrom4(a)
}
