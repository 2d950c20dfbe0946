package key

import (
	"math/rand/v2"
	"net/netip"
	"testing"
)

func parse(t *testing.T, s string) Key {
	t.Helper()
	k, err := Parse(s)
	if err != nil {
		t.Fatal(err)
	}
	return k
}

func TestTextHasOneSpellingThatReadsBack(t *testing.T) {
	const digest = "key:00000000000000000000ffff0a000001" // the bits of an IPv4 address
	for text, want := range map[string]string{
		"192.0.2.1": "192.0.2.1", "192.0.2.1/32": "192.0.2.1", "::ffff:192.0.2.1": "192.0.2.1", "192.0.2.77/24": "192.0.2.0/24",
		"2001:DB8::1": "2001:db8::1", "2001:db8::1/64": "2001:db8::/64", "fe80::1%eth0": "fe80::1", "::/0": "::/0", "0.0.0.0/0": "0.0.0.0/0",
		"global": "global", digest: digest,
	} {
		if k := parse(t, text); k.String() != want || parse(t, want) != k {
			t.Errorf("%s is written %s, want %s", text, k, want)
		}
	}
	for _, text := range []string{"", "key:", "key:00", "192.0.2.1/33", "example.com"} {
		if k, err := Parse(text); err == nil {
			t.Errorf("%q is read as %s", text, k)
		}
	}
	if k := parse(t, digest); k.Is4() || parse(t, "0.0.0.0/0").Contains(k) || k.Contains(k) {
		t.Error("a digest is taken for a network")
	}
}

func TestNetworksAgreeWithNetip(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	// Few different bytes, so that many pairs share a long prefix.
	address := func() netip.Addr {
		b := make([]byte, []int{4, 16}[random.IntN(2)])
		b[random.IntN(len(b))] = byte(random.IntN(256))
		a, _ := netip.AddrFromSlice(b)
		return a
	}
	for range 20_000 {
		a, other := address(), address()
		bits := random.IntN(a.BitLen() + 1)
		want, _ := a.Prefix(bits)
		k := Network(a, bits, bits)
		if got, _ := k.Prefix(); got != want || FromPrefix(want) != k {
			t.Fatalf("%s/%d is %s", a, bits, k)
		}
		if got := k.Contains(Network(other, 32, 128)); got != want.Contains(other) {
			t.Fatalf("%s contains %s: %v", k, other, got)
		}
	}
}

func TestHashesOfNeighboursSpreadEvenlyAndDifferBySeed(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	seed := Seed{random.Uint64(), random.Uint64(), random.Uint64(), random.Uint64()}
	var low, high [256]int
	for i := range 1 << 16 {
		hash := seed.Hash(Network(netip.AddrFrom4([4]byte{10, 0, byte(i >> 8), byte(i)}), 32, 64))
		low[byte(hash)]++
		high[hash>>56]++
	}
	for i := range low {
		if min(low[i], high[i]) < 176 || max(low[i], high[i]) > 336 { // five standard deviations
			t.Errorf("byte %d came %d times at the low end and %d at the high, want about 256", i, low[i], high[i])
		}
	}
	if one, other, k := NewSeed(), NewSeed(), parse(t, "10.0.0.0"); one.Hash(k) == other.Hash(k) || one.Hash(k) == one.Hash(parse(t, "10.0.0.0/8")) {
		t.Error("the hash ignores the seed or the length")
	}
}
