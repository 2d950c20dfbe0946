// Package mockdns is a DNS server on loopback that knows only what a test tells it.
package mockdns

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"golang.org/x/net/dns/dnsmessage"
)

// Server answers over UDP.
type Server struct {
	// Addr is for the line `resolver`.
	Addr string

	mu        sync.Mutex
	records   map[string]dnsmessage.ResourceBody
	questions []string
	silent    bool
}

// T is a test, or what stands for one in the drill.
type T interface {
	Helper()
	Cleanup(func())
	Fatalf(format string, args ...any)
}

// Start returns a server that runs until the test ends.
func Start(t T) *Server {
	t.Helper()
	conn, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		t.Fatalf("%v", err)
	}
	s := &Server{Addr: conn.LocalAddr().String(), records: map[string]dnsmessage.ResourceBody{}}
	var serving sync.WaitGroup
	serving.Go(func() {
		packet := make([]byte, 1500)
		for n, from, err := conn.ReadFrom(packet); err == nil; n, from, err = conn.ReadFrom(packet) {
			if answer := s.answer(packet[:n]); answer != nil {
				_, _ = conn.WriteTo(answer, from) // the client asks again
			}
		}
	})
	t.Cleanup(func() {
		_ = conn.Close()
		serving.Wait()
	})
	return s
}

// Name gives an address a host name, and that name the address leadsTo.
func (s *Server) Name(address, host, leadsTo string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.records[reverse(netip.MustParseAddr(address))] = &dnsmessage.PTRResource{PTR: dnsmessage.MustNewName(host + ".")}
	if to := netip.MustParseAddr(leadsTo); to.Is4() {
		s.records[strings.ToLower(host)+"."] = &dnsmessage.AResource{A: to.As4()}
	} else {
		s.records[strings.ToLower(host)+"."] = &dnsmessage.AAAAResource{AAAA: to.As16()}
	}
}

// Silence makes the server answer nothing, or answer again.
func (s *Server) Silence(silent bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.silent = silent
}

// Questions returns the names that it was asked for.
func (s *Server) Questions() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.questions)
}

func (s *Server) answer(packet []byte) []byte {
	var m dnsmessage.Message
	if m.Unpack(packet) != nil || len(m.Questions) != 1 {
		return nil
	}
	q := m.Questions[0]
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.questions = append(s.questions, q.Name.String()); s.silent {
		return nil
	}
	m.Response, m.RecursionAvailable, m.Additionals = true, true, nil
	if body := s.records[strings.ToLower(q.Name.String())]; body != nil {
		m.Answers = []dnsmessage.Resource{{Header: dnsmessage.ResourceHeader{Name: q.Name, Class: q.Class}, Body: body}}
	} else {
		m.RCode = dnsmessage.RCodeNameError
	}
	answer, _ := m.Pack() // nil if a test gave it a bad name
	return answer
}

func reverse(a netip.Addr) string {
	labels, zone := strings.Split(a.String(), "."), ".in-addr.arpa."
	if a.Is6() {
		labels, zone = strings.Split(fmt.Sprintf("%x", a.AsSlice()), ""), ".ip6.arpa."
	}
	slices.Reverse(labels)
	return strings.Join(labels, ".") + zone
}
