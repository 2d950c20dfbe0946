package key

import (
	"cmp"
	"encoding/binary"
)

// Size is the length of a key's stored form: its 16 bytes, and then its form.
const Size = 17

// Pack returns the stored form of k.
func (k Key) Pack() (b [Size]byte) {
	*(*[16]byte)(b[:]), b[16] = k.bytes(), k.form
	return b
}

// Unpack undoes Pack.
func Unpack(b [Size]byte) Key {
	return Key{hi: binary.BigEndian.Uint64(b[:]), lo: binary.BigEndian.Uint64(b[8:]), form: b[16]}
}

// Compare orders keys as numbers.
func (k Key) Compare(other Key) int {
	return cmp.Or(cmp.Compare(k.hi, other.hi), cmp.Compare(k.lo, other.lo), cmp.Compare(k.form, other.form))
}
