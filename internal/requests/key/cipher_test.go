package key

import (
	"bytes"
	"math/rand/v2"
	"net/netip"
	"testing"
)

func TestACipherHidesDigestsAndOnlyItsOwnerGetsThemBack(t *testing.T) {
	c, other := NewCipher(bytes.Repeat([]byte{1}, SecretSize)), NewCipher(NewSecret())
	random := rand.New(rand.NewPCG(1, 2))
	for range 100 {
		n := random.Uint64()
		if hidden := c.Encrypt64(n); hidden == n || c.Decrypt64(hidden) != n || other.Decrypt64(hidden) == n {
			t.Fatalf("%x became %x", n, hidden)
		}
		k := FromDigest([16]byte{byte(n), byte(n >> 8)})
		if hidden := c.Encrypt(k); hidden == k || c.Decrypt(hidden) != k || other.Decrypt(hidden) == k {
			t.Fatalf("%v became %v", k, hidden)
		}
	}
	if address := Literal(netip.MustParseAddr("192.0.2.1")); c.Encrypt(address) != address || c.Encrypt(Key{}) != (Key{}) {
		t.Error("a key that is no digest was changed")
	}
}
