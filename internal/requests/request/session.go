package request

import (
	"crypto/sha256"
	"encoding/binary"
	"strings"

	"github.com/ccguard/ccguard/internal/requests/key"
)

// Session returns a digest of those of the parts that r has, and whether it has
// any. A cookie's name that ends in * stands for all that start so.
func (r *Request) Session(parts []Part) (key.Key, bool) {
	var buffer [512]byte
	text := buffer[:0]
	add := func(name, value string) {
		if value != "" {
			text = append(binary.BigEndian.AppendUint32(append(append(text, name...), 0), uint32(len(value))), value...)
		}
	}
	for _, part := range parts {
		prefix, open := strings.CutSuffix(part.name.Lower, "*")
		if !open {
			add(part.name.Lower, r.Value(part))
			continue
		}
		for rest := r.Header(cookieHeader); rest != ""; {
			var cookie string
			cookie, rest = cutCookie(rest)
			if name, value, _ := strings.Cut(trimBlanks(cookie), "="); strings.HasPrefix(name, prefix) {
				add(name, value)
			}
		}
	}
	if len(text) == 0 {
		return key.Key{}, false
	}
	sum := sha256.Sum256(text)
	return key.FromDigest([16]byte(sum[:])), true
}
