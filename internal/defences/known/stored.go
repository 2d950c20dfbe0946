package known

import (
	"encoding/binary"
	"iter"
	"math"
	"time"
)

// ReputationBytes is the size of a Reputation in the state file and in Redis. All is big-endian:
//
//	ID:8 Since:4 Seen:4 Usual:4
//
// The sign of Usual is set for an Address.
const ReputationBytes = 20

// Append adds the stored form of s to b.
func (s Reputation) Append(b []byte) []byte {
	b = binary.BigEndian.AppendUint64(b, uint64(s.ID))
	b = binary.BigEndian.AppendUint32(b, s.Since)
	b = binary.BigEndian.AppendUint32(b, s.Seen)
	usual := math.Float32bits(s.Usual) &^ addressBit
	if s.Address {
		usual |= addressBit
	}
	return binary.BigEndian.AppendUint32(b, usual)
}

const addressBit = 1 << 31

// Reputations yields what Append has put in b.
func Reputations(b []byte) iter.Seq[Reputation] {
	return func(yield func(Reputation) bool) {
		for rest := b; len(rest) >= ReputationBytes; rest = rest[ReputationBytes:] {
			word := func(at int) uint32 { return binary.BigEndian.Uint32(rest[at:]) }
			if !yield(Reputation{ID(binary.BigEndian.Uint64(rest)), word(8), word(12), math.Float32frombits(word(16) &^ addressBit), word(16)&addressBit != 0}) {
				return
			}
		}
	}
}

// Shifted returns s as a clock that is ahead by d tells it.
func (s Reputation) Shifted(d time.Duration) Reputation {
	by := uint32(int64(d.Round(time.Second) / time.Second))
	s.Since, s.Seen = s.Since+by, s.Seen+by
	return s
}
