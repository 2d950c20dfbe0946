// Package core decides which requests a site serves. Caddy, Envoy's ext_authz
// and replay all decide through it, and a Go program can too. It promises:
//
//   - A sliding window or log never admits more than its limit in any interval
//     of its length, under any concurrency.
//   - A request that one rule refuses uses no quota of another.
//   - Memory has a ceiling, and a flood of new addresses does not make a Guard
//     forget the clients that it is limiting.
//
// [New] makes a Guard from a Policy. It starts no goroutine and needs no
// closing. Package [github.com/ccguard/ccguard/core/rules] makes Guards from a rule file.
//
// [Guard.Middleware] protects an http.Handler. [Guard.Decide] only gives a
// verdict. [Guard.Admit] is for connecting another kind of server.
package core

import (
	"errors"
	"net/http"
	"net/netip"
	"time"

	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/engine/selector"
	"github.com/ccguard/ccguard/internal/requests/key"
	"github.com/ccguard/ccguard/internal/requests/request"
)

// Guard decides requests by a policy. It is safe for concurrent use.
type Guard selector.Selector

func (g *Guard) selector() *selector.Selector { return (*selector.Selector)(g) }

// Option changes how New makes a Guard.
type Option struct{ set func(*engine.Options) }

// WithClock replaces the monotonic clock. Its times must be after 1970. Time
// that runs backwards mints no quota.
func WithClock(now func() time.Time) Option {
	return Option{func(o *engine.Options) { o.Now = now }}
}

// New returns a Guard, or an error that names what is wrong with the policy.
func New(p Policy, options ...Option) (*Guard, error) {
	var o engine.Options
	for _, option := range options {
		if option.set != nil {
			option.set(&o)
		}
	}
	g := (*Guard)(selector.Owning(engine.New(o)))
	if err := g.Reload(p); err != nil {
		return nil, err
	}
	return g, nil
}

// Reload replaces the policy of a Guard from New. Bans go on, and so do the
// counts of each rule that keeps its name, key, algorithm and window. On an
// error nothing changes.
func (g *Guard) Reload(p Policy) error { return g.selector().Reload(p.config()) }

// Decide answers an HTTP request, and counts it if it is allowed. It neither
// waits nor sees the response, so a policy that queues, challenges, counts
// statuses or limits concurrency needs Middleware.
func (g *Guard) Decide(r *http.Request) Decision {
	view := viewOf(r)
	return g.decide((*request.Request)(&view))
}

// DecideAddr is Decide for a request of which only the client is known.
func (g *Guard) DecideAddr(client netip.Addr) Decision {
	var r request.Request
	r.Peer = client
	return g.decide(&r)
}

func (g *Guard) decide(r *request.Request) Decision {
	var d engine.Decision
	if p := g.selector().Policy(); p != nil {
		p.Decide(r, &d)
	}
	return publicDecision(&d)
}

// Ban shuts a network out of the Guard's policy for d, which is from a second
// to ten years. It replaces any ban that the network had.
func (g *Guard) Ban(network netip.Prefix, d time.Duration) error {
	policy, k, err := g.banKey(network)
	if err == nil {
		_, err = g.selector().Engine().Ban(policy, k, d)
	}
	return err
}

// Unban lifts the bans of a network and of the clients in it from the Guard's
// policy, and clears their counts.
func (g *Guard) Unban(network netip.Prefix) error {
	policy, k, err := g.banKey(network)
	if err == nil {
		g.selector().Engine().Unban(policy, k)
	}
	return err
}

func (g *Guard) banKey(network netip.Prefix) (policy string, k key.Key, err error) {
	switch p := g.selector().Policy(); {
	case !network.IsValid():
		return "", k, errors.New("the network is not a valid prefix")
	case p == nil:
		return "", k, errors.New("this guard's rule file is closed")
	default:
		return p.Name(), key.FromPrefix(network), nil
	}
}
