package ja4

import (
	"crypto/tls"
	"net"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"
)

// chrome is the worked example of the JA4 specification, with GREASE added.
func chrome() *tls.ClientHelloInfo {
	return &tls.ClientHelloInfo{
		CipherSuites:      []uint16{0x2a2a, 0x1301, 0x1302, 0x1303, 0xc02b, 0xc02f, 0xc02c, 0xc030, 0xcca9, 0xcca8, 0xc013, 0xc014, 0x9c, 0x9d, 0x2f, 0x35},
		Extensions:        []uint16{0xfafa, 0x1b, 0, 0x33, 0x10, 0x4469, 0x17, 0x2d, 0x0d, 0x05, 0x23, 0x12, 0x2b, 0xff01, 0x0b, 0x0a, 0x15},
		SignatureSchemes:  []tls.SignatureScheme{0x0a0a, 0x0403, 0x0804, 0x0401, 0x0503, 0x0805, 0x0501, 0x0806, 0x0601},
		SupportedVersions: []uint16{0x7a7a, tls.VersionTLS13, tls.VersionTLS12},
		SupportedProtos:   []string{"h2", "http/1.1"},
	}
}

const chromes = "t13d1516h2_8daaf6152771_e5627efa2ab1"

func TestFingerprints(t *testing.T) {
	type hello = tls.ClientHelloInfo
	for want, edit := range map[string]func(*hello){
		chromes:                                func(h *hello) { slices.Reverse(h.Extensions); slices.Reverse(h.CipherSuites) },
		"t13d1516h2_8daaf6152771_6d807ffa2a79": func(h *hello) { h.SignatureSchemes = nil },
		"t00i000000_000000000000_000000000000": func(h *hello) { *h = hello{} },
		"t13i1515h2_8daaf6152771_e5627efa2ab1": func(h *hello) { h.Extensions = slices.Delete(h.Extensions, 2, 3) },
		"t12d1516h1_": func(h *hello) {
			h.SupportedVersions, h.SupportedProtos = h.SupportedVersions[2:], h.SupportedProtos[1:]
		},
		"t13d1516xx_": func(h *hello) { h.SupportedProtos = []string{"x"} },
		"t13d15163b_": func(h *hello) { h.SupportedProtos = []string{"0\xab"} },
		"t13d9916h2_": func(h *hello) { h.CipherSuites = make([]uint16, 30_000) },
		"t13d0116h2_": func(h *hello) { h.CipherSuites = []uint16{0x1a2a} },
	} {
		h := chrome()
		edit(h)
		if got := Of(h, false); !strings.HasPrefix(got, want) || !Valid(got) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	for _, bad := range []string{"", "-", chromes + "0", strings.ToUpper(chromes), strings.ReplaceAll(chromes, "_", "-"), "t13d1516\n2" + chromes[10:]} {
		if Valid(bad) {
			t.Errorf("%q is valid", bad)
		}
	}
}

type connFrom struct {
	net.Conn
	peer net.Addr
}

func (c connFrom) RemoteAddr() net.Addr { return c.peer }

func TestAFingerprintLastsAsLongAsItsConnection(t *testing.T) {
	var c Connections
	connect := func(peer net.Addr) net.Addr {
		hello := chrome()
		hello.Conn = connFrom{peer: peer}
		c.Note(hello)
		return peer
	}
	tcp, quic := connect(&net.TCPAddr{Port: 1}), connect(&net.UDPAddr{Port: 1})
	for range 1000 {
		connect(&net.UDPAddr{Port: 1})
	}
	for held, deadline := 0, time.Now().Add(time.Minute); held != 2; {
		if runtime.GC(); time.Now().After(deadline) {
			t.Fatalf("%d fingerprints are held for 2 connections", held)
		}
		held = 0
		for range c.fingerprints.Range {
			held++
		}
	}
	if got := *c.Find(tcp) + " " + *c.Find(quic); got != chromes+" q"+chromes[1:] {
		t.Errorf("found %s", got)
	}
	if c.Find(&net.TCPAddr{Port: 1}) != nil || c.Find(nil) != nil {
		t.Error("a connection has another's fingerprint")
	}
	if n := testing.AllocsPerRun(10, func() { c.Find(tcp) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}
