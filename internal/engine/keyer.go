package engine

import (
	"crypto/sha256"
	"encoding/binary"
	"hash/maphash"
	"net/netip"
	"slices"

	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/requests/key"
	"github.com/ccguard/ccguard/internal/requests/request"
)

// A keyer turns a request into a rule's key.
type keyer struct {
	form  keyForm
	bits  config.PrefixBits
	parts []request.Part
	// spelling starts every digest, so that the same value in two different
	// parts is two keys, and a ban on one is no ban on the other.
	spelling string
}

type keyForm uint8

const (
	byClient  keyForm = iota // the network that statistics use too, so it is already hashed
	byNetwork                // a network of another length
	byNothing                // key global
	byDigest
)

// How much of an address is one client, unless a rule says otherwise.
const clientV4, clientV6 = 32, 64

func newKeyer(words []string, bits config.PrefixBits) (keyer, error) {
	k := keyer{form: byDigest, bits: bits}
	for _, word := range words {
		part, err := request.ParsePart(word)
		if err != nil {
			return keyer{}, err
		}
		if part.Kind != request.Global {
			k.parts, k.spelling = append(k.parts, part), k.spelling+part.String()+" "
		}
	}
	switch {
	case len(k.parts) == 0:
		k.form = byNothing
	case len(k.parts) > 1 || k.parts[0].Kind != request.ClientIP:
	case bits == config.PrefixBits{V4: clientV4, V6: clientV6}:
		k.form = byClient
	default:
		k.form = byNetwork
	}
	return k, nil
}

func (k *keyer) equal(other keyer) bool { return k.spelling == other.spelling && k.bits == other.bits }

// bannable reports whether the keys are digests that can stand for one client.
func (k *keyer) bannable() bool {
	return k.form == byDigest && slices.ContainsFunc(k.parts, func(p request.Part) bool {
		return !slices.Contains([]request.Kind{request.Host, request.Path, request.Method, request.Fingerprint}, p.Kind)
	})
}

func (k *keyer) key(r *request.Request, client netip.Addr) key.Key {
	switch k.form {
	case byNothing:
		return key.Key{}
	case byDigest:
		return k.digest(r, client)
	default:
		return key.Network(client, k.bits.V4, k.bits.V6)
	}
}

// digest hashes each part's value after its length. An absent part, like
// client_ip, is a length of 0 and the client's network, which no value can imitate.
func (k *keyer) digest(r *request.Request, client netip.Addr) key.Key {
	var buffer [1024]byte // on the stack, and enough for most tokens
	text := append(buffer[:0], k.spelling...)
	for _, part := range k.parts {
		value := r.Value(part)
		text = append(binary.BigEndian.AppendUint32(text, uint32(len(value))), value...)
		if value == "" {
			text = append(key.Network(client, k.bits.V4, k.bits.V6).Append(text), 0)
		}
	}
	sum := sha256.Sum256(text)
	return key.FromDigest([16]byte(sum[:]))
}

var valueSeed = maphash.MakeSeed()

// value returns what a distinct rule counts. As in keys, an absent part is the client's network.
func (r *rule) value(q *query) uint32 {
	if v := q.request.Value(r.part); v != "" {
		return uint32(maphash.String(valueSeed, v))
	}
	return uint32(r.policy.engine.seed.Hash(key.Network(*q.client, r.keyer.bits.V4, r.keyer.bits.V6)))
}
