package engine

import (
	"errors"
	"fmt"
	"net/netip"
	"sync/atomic"

	"github.com/ccguard/ccguard/internal/requests/request"
)

// untrustedRun is how many forwarded requests in a row show a proxy. A stray one does not.
const untrustedRun = 10

// sharedAddresses are those of carrier-grade NAT, which clouds and VPNs use as private ones.
var sharedAddresses = netip.MustParsePrefix("100.64.0.0/10")

// untrustedProxy looks for a proxy that trusted_proxies lacks: all requests come from
// private addresses, and name other clients. A request from a public address ends the
// suspicion, so no visitor can raise it. One that names nobody may be a health check.
type untrustedProxy struct {
	run     atomic.Int64
	address atomic.Pointer[netip.Addr] // set when run gets to untrustedRun
	logged  atomic.Bool
}

func (p *Policy) watchForProxy(r *request.Request, client netip.Addr) {
	u := &p.untrusted
	if r.Headers == nil && r.HeaderFunc == nil {
		return
	}
	if client = client.Unmap(); !client.IsPrivate() && !client.IsLoopback() && !sharedAddresses.Contains(client) {
		if u.run.Load() != 0 {
			u.run.Store(0)
		}
		return
	}
	if u.run.Load() >= untrustedRun {
		return
	}
	if named := r.FirstForwarded(); !named.IsValid() || named == client || r.Blameless || p.proxies.Trust(client) {
		return
	}
	if u.run.Add(1) == untrustedRun {
		u.address.Store(new(client))
		if !u.logged.Swap(true) {
			p.engine.emit(Event{Kind: EventUntrustedProxy, Policy: p.Name(), Client: client, Err: errors.New(untrustedAdvice(client))})
		}
	}
}

// UntrustedProxy returns what to do about a proxy whose visitors all count as one client, or "".
func (p *Policy) UntrustedProxy() string {
	if address := p.untrusted.address.Load(); address != nil && p.untrusted.run.Load() >= untrustedRun {
		return untrustedAdvice(*address)
	}
	return ""
}

func untrustedAdvice(proxy netip.Addr) string {
	return fmt.Sprintf("Requests come from %v with X-Forwarded-For, and all count as one client. If that is your proxy, add `trusted_proxies %[1]v` "+
		"to the rule file or to Caddy's global `ccguard` block, or add the address to the hop's CCGUARD_TRUSTED_PROXIES.", proxy)
}
