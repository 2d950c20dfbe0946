package caddymodule

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"net"
	"net/http"
	"slices"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/caddyserver/caddy/v2/modules/caddytls"
	"github.com/quic-go/quic-go/http3"

	"github.com/ccguard/ccguard/internal/requests/ja4"
)

// fingerprints belongs to the process, since a QUIC listener outlives the config that opened it.
var fingerprints ja4.Connections

// handshakeWatcher is a matcher that fits every ClientHello, and notes its
// fingerprint. No other hook of Caddy's sees resumed sessions and QUIC too.
type handshakeWatcher struct{}

const handshakeWatcherName = moduleName + "_ja4"

func (handshakeWatcher) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "tls.handshake_match." + handshakeWatcherName, New: func() caddy.Module { return new(handshakeWatcher) }}
}

func (handshakeWatcher) Match(hello *tls.ClientHelloInfo) bool {
	fingerprints.Note(hello)
	return true
}

// connKey is the context key of a request's TCP connection.
type connKey struct{}

// watchHandshakes adds the watcher to a server's TLS connection policies, which
// Caddy provisions after its handlers.
func (a *app) watchHandshakes(s *caddyhttp.Server) {
	if slices.Contains(a.fingerprinted, s) {
		return
	}
	a.fingerprinted = append(a.fingerprinted, s)
	for _, policy := range s.TLSConnPolicies {
		if policy.MatchersRaw == nil {
			policy.MatchersRaw = caddy.ModuleMap{}
		}
		policy.MatchersRaw[handshakeWatcherName] = json.RawMessage("{}")
	}
	// Not its address: this runs in the accept loop, and after proxy_protocol that would wait for the peer.
	s.RegisterConnContext(func(ctx context.Context, c net.Conn) context.Context { return context.WithValue(ctx, connKey{}, c) })
}

// fingerprintOf returns the JA4 of a request's connection, or nil.
func fingerprintOf(r *http.Request) *string {
	if r.TLS == nil {
		return nil
	}
	if c, ok := r.Context().Value(connKey{}).(net.Conn); ok {
		return fingerprints.Find(c.RemoteAddr())
	}
	peer, _ := r.Context().Value(http3.RemoteAddrContextKey).(net.Addr)
	return fingerprints.Find(peer)
}

var _ caddytls.ConnectionMatcher = handshakeWatcher{}
