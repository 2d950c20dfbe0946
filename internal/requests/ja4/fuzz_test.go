package ja4

import (
	"crypto/tls"
	"encoding/binary"
	"slices"
	"testing"
)

func FuzzEveryHelloHasAValidFingerprint(f *testing.F) {
	f.Add([]byte{3, 4, 0x0a, 0x0a, 0, 0, 0, 0x10}, "h2", false)
	f.Fuzz(func(t *testing.T, raw []byte, alpn string, quic bool) {
		var values []uint16
		for pair := range slices.Chunk(raw[:len(raw)&^1], 2) {
			values = append(values, binary.BigEndian.Uint16(pair))
		}
		got := Of(&tls.ClientHelloInfo{CipherSuites: values, Extensions: values, SupportedVersions: values, SupportedProtos: []string{alpn}}, quic)
		if _, err := Parse(got); err != nil {
			t.Error(err)
		}
		if Valid(alpn) && len(alpn) != length {
			t.Errorf("%q is valid", alpn)
		}
	})
}
