//go:build linux

package main

import (
	"context"
	"io"
	"net/http"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/ccguard/ccguard/internal/tests/drill/load"
	"github.com/ccguard/ccguard/internal/tests/testbed"
)

// maxConnections is more than the flood has open while a guard holds each request for a second.
const maxConnections = 4000

// site is one origin behind some Envoys, which take turns.
type site struct {
	t         testbed.T
	origin    int
	envoys    []string
	transport *http.Transport
	// hindered counts the answers whose request was held or refused.
	sent, answered, hindered atomic.Int64
}

func newSite(t testbed.T, origin int, envoys ...string) *site {
	s := &site{t: t, origin: origin, envoys: envoys, transport: &http.Transport{
		MaxConnsPerHost: maxConnections, MaxIdleConnsPerHost: maxConnections, DisableCompression: true,
	}}
	t.Cleanup(s.transport.CloseIdleConnections)
	return s
}

func (s *site) Do(ctx context.Context, r *load.Request) load.Response {
	request, err := http.NewRequestWithContext(ctx, r.Method, "http://"+s.envoys[int(s.sent.Add(1))%len(s.envoys)]+r.Target, r.Body)
	if err != nil {
		return load.Response{Err: err}
	}
	request.Host, request.ContentLength, request.Header["User-Agent"] = testbed.OriginHost(s.origin), int64(r.Length), nil
	for name, values := range r.Header {
		request.Header[name] = values
	}
	if r.Client.IsValid() {
		request.Header.Set("X-Forwarded-For", s.ownClient(r.Client).String())
	}
	sent := time.Now()
	answer, err := s.transport.RoundTrip(request)
	if err != nil {
		return load.Response{Sent: sent, Err: err}
	}
	defer answer.Body.Close()
	defer context.AfterFunc(ctx, func() { _ = answer.Body.Close() })() // which alone ends a WebSocket
	if s.answered.Add(1); testbed.VerdictOf(answer.Header) != "allow" {
		s.hindered.Add(1)
	}
	_, err = io.Copy(r.Sink, answer.Body)
	return load.Response{Sent: sent, Status: answer.StatusCode, Header: answer.Header, Err: err}
}

// ownClient gives each origin users of its own. The crawler and the webhook's sender, which rules name, serve them all.
func (s *site) ownClient(client netip.Addr) netip.Addr {
	if s.origin == 0 || client.Is4() && !client.IsPrivate() {
		return client
	}
	a := client.As16()
	if client.Is4() {
		a = [16]byte{0x20, 0x01, 0x0d, 0xb8, a[13], a[14], a[15], 15: 1}
	}
	a[7] = byte(s.origin)
	return netip.AddrFrom16(a)
}

func (s *site) Restart(bool) { s.t.Fatalf("no scenario of a fleet restarts its only guard") }

// Latency allows for proxies that share their cores.
func (s *site) Latency() time.Duration { return 250 * time.Millisecond }

func (s *site) Note() string { return "" }
