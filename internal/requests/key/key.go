// Package key identifies the thing that a rule counts: a network, or a digest
// of request parts. Keys have one size, hold no pointers, and mean the same in
// every process, so they can be stored and shared.
package key

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"net/netip"
	"strings"
)

// Key is a network or a digest. The zero Key is the one key of a `key global` rule.
type Key struct {
	hi, lo uint64
	// form is 1 plus the prefix length of a network, counted in IPv6 bits, or digestForm.
	form uint8
}

const (
	digestForm = 255
	digestTag  = "key:"
	globalText = "global"
	// mappedBits is where an IPv4 address starts in its IPv6 form.
	mappedBits = 96
)

// Network returns the key of the network of v4 or v6 bits around a.
// IPv4-mapped addresses are IPv4, and so are those that have one Embedded. All
// peers without an address, such as those on a unix socket, have the key of "::".
func Network(a netip.Addr, v4, v6 int) Key {
	if a.Is4() {
		b := a.As4()
		return Key{lo: 0xffff<<32 | uint64(binary.BigEndian.Uint32(b[:])&^(1<<(32-uint(v4))-1)), form: uint8(1 + mappedBits + v4)}
	}
	k := Literal(a).Unwrapped()
	if k.Is4() {
		return k.Widen(mappedBits + v4)
	}
	return k.Widen(v6)
}

// Literal returns the key of one address, whatever is embedded in it.
func Literal(a netip.Addr) Key {
	b := a.As16()
	return Key{hi: binary.BigEndian.Uint64(b[:8]), lo: binary.BigEndian.Uint64(b[8:]), form: 1 + 128}
}

// FromPrefix returns the key of a network.
func FromPrefix(p netip.Prefix) Key {
	bits := p.Bits()
	if p.Addr().Is4() {
		bits += mappedBits
	}
	return Literal(p.Addr()).Widen(bits)
}

// FromDigest returns the key with the given digest.
func FromDigest(d [16]byte) Key {
	return Key{hi: binary.BigEndian.Uint64(d[:8]), lo: binary.BigEndian.Uint64(d[8:]), form: digestForm}
}

// Widen returns the network of the given length, in IPv6 bits, around k.
func (k Key) Widen(bits int) Key {
	if bits <= 64 {
		return Key{hi: k.hi &^ (^uint64(0) >> uint(bits)), form: uint8(1 + bits)}
	}
	return Key{hi: k.hi, lo: k.lo &^ (^uint64(0) >> uint(bits-64)), form: uint8(1 + bits)}
}

// Bits returns a network's length in IPv6 bits, and whether k is a network.
func (k Key) Bits() (int, bool) { return int(k.form) - 1, k.form != 0 && k.form != digestForm }

// Contains reports whether k is a network, and other lies within it.
func (k Key) Contains(other Key) bool {
	bits, ok := k.Bits()
	otherBits, otherOK := other.Bits()
	return ok && otherOK && otherBits >= bits && other.Widen(bits) == k && other.Is4() == k.Is4()
}

// Is4 reports whether k is an IPv4 network.
func (k Key) Is4() bool {
	return k.hi == 0 && k.lo>>32 == 0xffff && k.form != digestForm
}

// Prefix returns the network that k is, if it is one.
func (k Key) Prefix() (netip.Prefix, bool) {
	bits, ok := k.Bits()
	if !ok {
		return netip.Prefix{}, false
	}
	if k.Is4() {
		bits -= mappedBits
	}
	return netip.PrefixFrom(netip.AddrFrom16(k.bytes()).Unmap(), bits), true
}

func (k Key) bytes() (b [16]byte) {
	binary.BigEndian.PutUint64(b[:8], k.hi)
	binary.BigEndian.PutUint64(b[8:], k.lo)
	return b
}

// Append appends "192.0.2.1", "2001:db8::/64", "key:<32 hex digits>" or "global".
func (k Key) Append(dst []byte) []byte {
	p, network := k.Prefix()
	switch {
	case network && p.IsSingleIP():
		return p.Addr().AppendTo(dst)
	case network:
		return p.AppendTo(dst)
	case k.form == digestForm:
		b := k.bytes()
		return hex.AppendEncode(append(dst, digestTag...), b[:])
	}
	return append(dst, globalText...)
}

func (k Key) String() string { return string(k.Append(nil)) }

// MarshalText returns the same text as String.
func (k Key) MarshalText() ([]byte, error) { return k.Append(nil), nil }

// UnmarshalText reads what Parse reads.
func (k *Key) UnmarshalText(text []byte) (err error) {
	*k, err = Parse(string(text))
	return err
}

// Parse reads an address, a network, or a key as String writes it.
func Parse(s string) (Key, error) {
	if s == globalText {
		return Key{}, nil
	}
	if digits, ok := strings.CutPrefix(s, digestTag); ok {
		if b, err := hex.DecodeString(digits); err == nil && len(b) == 16 {
			return FromDigest([16]byte(b)), nil
		}
	}
	if a, err := netip.ParseAddr(s); err == nil {
		return Literal(a), nil
	}
	if p, err := netip.ParsePrefix(s); err == nil {
		return FromPrefix(p), nil
	}
	return Key{}, fmt.Errorf("%.60q is not an address, a CIDR or a key as `bans` lists it", s)
}
