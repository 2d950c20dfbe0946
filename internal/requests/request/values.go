package request

import (
	"crypto/sha256"
	"fmt"
	"net/netip"
	"strings"

	"github.com/ccguard/ccguard/internal/requests/key"
)

// KeyOf returns the key of a request whose parts have these values, as a person
// wrote them. A value may be a secret, so no error repeats one.
func (k *Keyer) KeyOf(values []string) (key.Key, error) {
	if len(values) != len(k.parts) {
		return key.Key{}, fmt.Errorf("its key is %q, so the number of values must be %d, not %d", k, len(k.parts), len(values))
	}
	text, client := []byte(k.spelling), netip.Addr{}
	for i, part := range k.parts {
		value, err := part.ParseValue(part.Normalise(strings.TrimSpace(values[i])))
		switch {
		case strings.TrimSpace(values[i]) == "":
			return key.Key{}, fmt.Errorf("the value of %v is empty; a request without one counts under its address", part)
		case part.Kind == ClientIP:
			client, err = netip.ParseAddr(value)
			value = ""
		}
		if err != nil {
			return key.Key{}, fmt.Errorf("value %d is not a valid %v", i+1, part)
		}
		text = k.appendValue(text, value, client)
	}
	if k.Form != ByDigest {
		return k.Key(nil, client), nil
	}
	sum := sha256.Sum256(text)
	return key.FromDigest([16]byte(sum[:])), nil
}

// String returns the parts as a `key` line has them.
func (k *Keyer) String() string {
	if k.Form == ByNothing {
		return kinds[Global].word
	}
	return strings.TrimSpace(k.spelling)
}
