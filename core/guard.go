// Package core is ccguard's engine as a Go library: a policy of rules, and a
// decision for each request. It is the same engine that runs in Caddy and
// behind Envoy, and keeps the same promises:
//
//   - A sliding window or log never admits more than its limit in any interval
//     of its length, under any concurrency.
//   - A request that one rule refuses uses no quota of another.
//   - Memory has a ceiling, and a flood of new addresses does not make a Guard
//     forget the clients that it is limiting.
//
// A Guard starts no goroutine and needs no closing.
package core

import (
	"net/http"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/requests/request"
)

// Guard decides requests by a policy. It is safe for concurrent use.
type Guard struct {
	engine    *engine.Engine
	policy    atomic.Pointer[engine.Policy]
	reloading sync.Mutex
}

// Option changes how New makes a Guard.
type Option struct{ now func() time.Time }

// WithClock replaces the monotonic clock. Its times must be after 1970. Time
// that runs backwards mints no quota.
func WithClock(now func() time.Time) Option { return Option{now} }

// New returns a Guard, or an error that names what is wrong with the policy.
func New(p Policy, options ...Option) (*Guard, error) {
	var o engine.Options
	for _, option := range options {
		o.Now = option.now
	}
	g := &Guard{engine: engine.New(o)}
	if err := g.Reload(p); err != nil {
		return nil, err
	}
	return g, nil
}

// Reload replaces the policy. Bans go on, and so do the counts of each rule
// that keeps its name, key, algorithm and window. On an error nothing changes.
func (g *Guard) Reload(p Policy) error {
	g.reloading.Lock()
	defer g.reloading.Unlock()
	next, err := g.engine.Stage(p.config())
	if err != nil {
		return err
	}
	if old := g.engine.Current(); old != nil {
		defer old.Release()
	}
	next.Commit()
	g.policy.Store(next.Default())
	return nil
}

// Decide answers an HTTP request, and counts it if it is allowed.
func (g *Guard) Decide(r *http.Request) Decision {
	peer, _ := netip.ParseAddrPort(r.RemoteAddr) // a unix socket's peer has no address
	return g.decide(&request.Request{Peer: peer.Addr(), Method: r.Method, Host: r.Host, URL: r.URL, Headers: request.HTTPHeaders(r.Header)})
}

// DecideAddr is Decide for a request of which only the client is known.
func (g *Guard) DecideAddr(client netip.Addr) Decision {
	var r request.Request
	r.Peer = client
	return g.decide(&r)
}

func (g *Guard) decide(r *request.Request) Decision {
	var d engine.Decision
	g.policy.Load().Decide(r, &d)
	return Decision{Verdict(d.Verdict), d.Rule, d.Wait}
}
