package request

import (
	"crypto/sha256"
	"encoding/binary"
	"net/netip"
	"slices"

	"github.com/ccguard/ccguard/internal/requests/key"
)

// How much of an address is one client, unless a rule says otherwise.
const clientV4, clientV6 = 32, 64

// ClientKey returns the network that counts as one client by default.
func ClientKey(a netip.Addr) key.Key { return key.Network(a, clientV4, clientV6) }

// Keyer turns a request into a rule's key.
type Keyer struct {
	// Form must not be changed.
	Form   KeyForm
	v4, v6 int
	parts  []Part
	// spelling starts every digest, so that the same value in two different
	// parts is two keys, and a ban on one is no ban on the other.
	spelling string
}

// KeyForm is what a Keyer's keys are.
type KeyForm uint8

// The forms of key.
const (
	// ByClient is ClientKey.
	ByClient KeyForm = iota
	// ByNetwork is a network of another length.
	ByNetwork
	// ByNothing is the one key of `key global`.
	ByNothing
	// ByDigest is a digest of parts.
	ByDigest
)

// NewKeyer reads the parts of a key. Addresses are cut to v4 or v6 bits.
func NewKeyer(words []string, v4, v6 int) (Keyer, error) {
	k := Keyer{Form: ByDigest, v4: v4, v6: v6}
	for _, word := range words {
		part, err := ParsePart(word)
		if err != nil {
			return Keyer{}, err
		}
		if part.Kind != Global {
			k.parts, k.spelling = append(k.parts, part), k.spelling+part.String()+" "
		}
	}
	switch {
	case len(k.parts) == 0:
		k.Form = ByNothing
	case len(k.parts) > 1 || k.parts[0].Kind != ClientIP:
	case v4 == clientV4 && v6 == clientV6:
		k.Form = ByClient
	default:
		k.Form = ByNetwork
	}
	return k, nil
}

// Spelling returns the parts in the one way that all ways of writing them share.
func (k *Keyer) Spelling() string { return k.spelling }

// Equal reports whether two keyers make the same keys.
func (k *Keyer) Equal(other Keyer) bool {
	return k.spelling == other.spelling && k.v4 == other.v4 && k.v6 == other.v6
}

// IdentifiesClient reports whether a key can stand for one client, and so be banned.
func (k *Keyer) IdentifiesClient() bool { return slices.ContainsFunc(k.parts, Part.IdentifiesClient) }

// Key returns the key of a request from the given client.
func (k *Keyer) Key(r *Request, client netip.Addr) key.Key {
	switch k.Form {
	case ByNothing:
		return key.Key{}
	case ByDigest:
		sum := k.digest(r, client)
		return key.FromDigest([16]byte(sum[:]))
	default:
		return key.Network(client, k.v4, k.v6)
	}
}

// Sum returns 64 bits of a digest of the parts, which are the same in every process.
func (k *Keyer) Sum(r *Request, client netip.Addr) uint64 {
	sum := k.digest(r, client)
	return binary.BigEndian.Uint64(sum[:])
}

// digest hashes each part's value after its length. An absent part, like
// client_ip, is a length of 0 and the client's network, which no value can imitate.
func (k *Keyer) digest(r *Request, client netip.Addr) [sha256.Size]byte {
	var buffer [1024]byte // on the stack, and enough for most tokens
	text := append(buffer[:0], k.spelling...)
	for _, part := range k.parts {
		text = k.appendValue(text, r.Value(part), client)
	}
	return sha256.Sum256(text)
}

func (k *Keyer) appendValue(text []byte, value string, client netip.Addr) []byte {
	text = append(binary.BigEndian.AppendUint32(text, uint32(len(value))), value...)
	if value == "" {
		text = append(key.Network(client, k.v4, k.v6).Append(text), 0)
	}
	return text
}
