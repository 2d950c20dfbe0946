package key

import (
	"math/bits"
	"math/rand/v2"
)

// Seed makes hashes that clients cannot predict, so they cannot aim keys at one
// shard, one sketch cell or each other.
type Seed [4]uint64

// NewSeed returns a random seed.
func NewSeed() Seed {
	//nolint:gosec // The default source is ChaCha8, seeded by the operating system.
	return Seed{rand.Uint64(), rand.Uint64(), rand.Uint64(), rand.Uint64()}
}

// Hash returns 64 well-mixed bits for k.
func (s *Seed) Hash(k Key) uint64 {
	hi, lo := bits.Mul64(k.hi^s[0], k.lo^s[1])
	hi, lo = bits.Mul64(hi^s[2]^uint64(k.form), lo^s[3])
	return hi ^ lo
}
