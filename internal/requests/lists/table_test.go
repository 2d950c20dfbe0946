package lists

import (
	"encoding/binary"
	"math/rand/v2"
	"net/netip"
	"testing"

	"github.com/gaissmai/bart"
)

// shape draws the networks of a list.
type shape func(*rand.Rand) netip.Prefix

func addr4(n uint32) netip.Addr {
	return netip.AddrFrom4([4]byte(binary.BigEndian.AppendUint32(nil, n)))
}

func addr6(hi, lo uint64) netip.Addr {
	return netip.AddrFrom16([16]byte(binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, hi), lo)))
}

// blockList4 is mostly single addresses, with some networks.
func blockList4(r *rand.Rand) netip.Prefix {
	return netip.PrefixFrom(addr4(r.Uint32()), []int{32, 32, 32, 32, 32, 28, 24, 22}[r.IntN(8)]).Masked()
}

// blockList6 clusters as real addresses do: in 4,000 providers' /32s, of very
// unequal size, in five registries' blocks.
func blockList6(r *rand.Rand) netip.Prefix {
	provider := uint64(r.IntN(1 + r.IntN(1+r.IntN(4000))))
	top := []uint64{0x20010000, 0x24000000, 0x26000000, 0x28000000, 0x2a000000}[provider%5] | provider*40503%(1<<18)
	return netip.PrefixFrom(addr6(top<<32|uint64(r.Uint32()), r.Uint64()), []int{48, 56, 64, 64, 64, 128}[r.IntN(6)]).Masked()
}

// nested has few distinct bits and every length, so that networks coincide,
// nest, touch, and reach both ends of the address space.
func nested(r *rand.Rand) netip.Prefix {
	const free = 0xc001_0001_0000_0107
	hi, lo := r.Uint64()&free, r.Uint64()&free
	if r.IntN(2) == 0 {
		hi, lo = ^hi, ^lo
	}
	a := addr6(hi, lo)
	if r.IntN(2) == 0 {
		a = addr4(uint32(hi>>32) ^ uint32(lo)&7)
	}
	return netip.PrefixFrom(a, r.IntN(a.BitLen()+1)).Masked()
}

// draw returns a list of n networks, and the same list as a trie.
func draw(r *rand.Rand, s shape, n int) (*Addresses, *bart.Table[Listing], []netip.Prefix) {
	prefixes := make([]netip.Prefix, n)
	trie := new(bart.Table[Listing])
	for i := range prefixes {
		prefixes[i] = s(r)
		trie.Insert(prefixes[i], Denied)
	}
	for _, p := range prefixes[:n/2] {
		trie.Insert(p, Allowed)
	}
	return NewAddresses(prefixes[:n/2], prefixes[n/2:]), trie, prefixes
}

func TestLookupAgreesWithATrieAtEveryEdge(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for _, s := range []shape{nested, blockList4, blockList6} {
		for _, n := range []int{1, 2, 3, 5, 8, 13, 40, 100, 300, 1000, 10_000} {
			for range 1 + 300/n {
				list, trie, prefixes := draw(r, s, n)
				for _, p := range prefixes {
					for _, a := range []netip.Addr{p.Addr().Prev(), p.Addr(), lastOf(p), lastOf(p).Next(), s(r).Addr()} {
						want, _ := trie.Lookup(a.Unmap())
						if got := list.Lookup(a); got != want {
							t.Fatalf("among %d networks, %v near %v is %v, want %v", n, a, p, got, want)
						}
					}
				}
			}
		}
	}
}

// BenchmarkLookup times a million prefixes beside a trie. Half the clients are listed.
func BenchmarkLookup(b *testing.B) {
	const million = 1 << 20
	for _, family := range []struct {
		name  string
		shape shape
	}{{"IPv4", blockList4}, {"IPv6", blockList6}} {
		r := rand.New(rand.NewPCG(1, 2))
		list, trie, prefixes := draw(r, family.shape, million)
		clients := make([]netip.Addr, million)
		for i := range clients {
			if clients[i] = family.shape(r).Addr(); i%2 == 0 {
				clients[i] = prefixes[r.IntN(million)].Addr()
			}
		}
		for _, load := range []struct {
			name string
			mask int
		}{{"one_client", 0}, {"1M_clients", million - 1}} {
			// Each address depends on the last answer, so that lookups cannot overlap in the CPU.
			b.Run(family.name+"/"+load.name+"/ccguard", func(b *testing.B) {
				for i := 0; b.Loop(); i++ {
					i += int(list.Lookup(clients[i&load.mask]) >> 2)
				}
			})
			b.Run(family.name+"/"+load.name+"/bart", func(b *testing.B) {
				for i := 0; b.Loop(); i++ {
					l, _ := trie.Lookup(clients[i&load.mask])
					i += int(l >> 2)
				}
			})
		}
	}
}
