// Package ja4 computes the JA4 fingerprint of a TLS ClientHello, such as
// t13d1516h2_8daaf6152771_e5627efa2ab1, and remembers it for its connection.
package ja4

import (
	"crypto/sha256"
	"crypto/tls"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
)

const (
	// length is ten characters of description and two digests, joined by underscores.
	length       = 10 + 2*(1+digestLength)
	digestLength = 12

	serverNameExtension, alpnExtension = 0x0000, 0x0010
)

var versionNames = map[uint16]string{tls.VersionTLS13: "13", tls.VersionTLS12: "12", tls.VersionTLS11: "11", tls.VersionTLS10: "10"}

// Of returns the fingerprint of a ClientHello that came over TCP or QUIC.
func Of(hello *tls.ClientHelloInfo, quic bool) string {
	ciphers, extensions := withoutGrease(hello.CipherSuites), withoutGrease(hello.Extensions)
	transport, destination := 't', 'i'
	if quic {
		transport = 'q'
	}
	if slices.Contains(extensions, serverNameExtension) {
		destination = 'd'
	}
	version, ok := versionNames[slices.Max(append(withoutGrease(hello.SupportedVersions), 0))]
	if !ok {
		version = "00"
	}
	description := fmt.Sprintf("%c%s%c%02d%02d%s", transport, version, destination, min(len(ciphers), 99), min(len(extensions), 99), protocol(hello.SupportedProtos))

	// These two are in the description, and depend on the site more than on the client.
	extensions = slices.DeleteFunc(extensions, func(e uint16) bool { return e == serverNameExtension || e == alpnExtension })
	slices.Sort(ciphers)
	slices.Sort(extensions)
	rest := appendList(nil, extensions)
	if signatures := withoutGrease(hello.SignatureSchemes); len(signatures) > 0 {
		rest = appendList(append(rest, '_'), signatures)
	}
	return description + "_" + digest(appendList(nil, ciphers)) + "_" + digest(rest)
}

// withoutGrease returns a copy that lacks the random values of RFC 8701.
func withoutGrease[T ~uint16](values []T) []uint16 {
	kept := make([]uint16, 0, len(values)+1)
	for _, v := range values {
		if v&0x0f0f != 0x0a0a || v>>8 != v&0xff {
			kept = append(kept, uint16(v))
		}
	}
	return kept
}

// protocol returns the ends of the first ALPN value, or of its hexadecimal form.
func protocol(offers []string) string {
	if len(offers) == 0 || offers[0] == "" {
		return "00"
	}
	ends := func(s string) string { return s[:1] + s[len(s)-1:] }
	if text := ends(offers[0]); alphanumeric(text[0]) && alphanumeric(text[1]) {
		return text
	}
	return ends(hex.EncodeToString([]byte(offers[0])))
}

func alphanumeric(c byte) bool { return '0' <= c && c <= '9' || 'a' <= c|0x20 && c|0x20 <= 'z' }

func appendList(dst []byte, values []uint16) []byte {
	for i, v := range values {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = hex.AppendEncode(dst, []byte{byte(v >> 8), byte(v)})
	}
	return dst
}

func digest(text []byte) string {
	if len(text) == 0 {
		return strings.Repeat("0", digestLength)
	}
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:digestLength/2])
}

// Valid reports whether s has the shape of a fingerprint.
func Valid(s string) bool {
	// l is a lower-case letter or a digit, a is any letter or digit, and x is a hexadecimal digit.
	const shape = "llllllllaa_xxxxxxxxxxxx_xxxxxxxxxxxx"
	if len(s) != length {
		return false
	}
	for i := range length {
		c, digit := s[i], '0' <= s[i] && s[i] <= '9'
		switch shape[i] {
		case 'l':
			if digit || 'a' <= c && c <= 'z' {
				continue
			}
		case 'a':
			if alphanumeric(c) {
				continue
			}
		case 'x':
			if digit || 'a' <= c && c <= 'f' {
				continue
			}
		case c:
			continue
		}
		return false
	}
	return true
}

// Parse returns s if it is Valid.
func Parse(s string) (string, error) {
	if !Valid(s) {
		return "", fmt.Errorf("%.60q is not a JA4 fingerprint; write a whole one, such as t13d1516h2_8daaf6152771_e5627efa2ab1", s)
	}
	return s, nil
}
