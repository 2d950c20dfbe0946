package suggest

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/requests/lists"
	"github.com/ccguard/ccguard/internal/requests/request"
	"github.com/ccguard/ccguard/internal/tools/accesslog"
	"github.com/ccguard/ccguard/internal/tools/proxies"
)

var forwardedFor = request.HeaderName("X-Forwarded-For")

// clients finds each request's client, and notices clients that are proxies.
type clients struct {
	*proxies.Detector
	given   config.Prefixes
	trusted *lists.Addresses

	nameless int64
	// viaPrivate counts requests that a private address forwarded.
	viaPrivate int64
}

func newClients(given config.Prefixes) (*clients, error) {
	private, err := config.ParsePrefixes("private_ranges")
	return &clients{Detector: proxies.NewDetector(), given: given, trusted: lists.NewAddresses(slices.Concat(given, private), nil)}, err
}

// find returns the address that the suggested rules will count.
func (c *clients) find(e *accesslog.Entry, r *request.Request) (client netip.Addr, known bool) {
	if e.Holds&accesslog.Address == 0 {
		c.nameless++
		return client, false
	}
	if len(c.given) == 0 && e.Client.IsValid() && e.Client != e.Peer {
		return e.Client, true
	}
	client, _ = r.Forwarded(forwardedFor, c.trusted)
	if client != e.Peer && !slices.ContainsFunc(c.given, func(n netip.Prefix) bool { return n.Contains(e.Peer) }) {
		c.viaPrivate++
	}
	return client, true
}

// trustedWords returns the arguments of the trusted_proxies line. A stray
// header from the local network is no reason to trust all of it.
func (c *clients) trustedWords() (words []string) {
	if c.viaPrivate > 0 && 100*c.viaPrivate >= c.Requests() {
		words = append(words, "private_ranges")
	}
	for _, network := range c.given {
		words = append(words, network.String())
	}
	return words
}

func (c *clients) warnings() (warnings []string) {
	if c.nameless > 0 {
		warnings = append(warnings, fmt.Sprintf("Requests whose lines have no client address, left out: %d.", c.nameless))
	}
	remedy := "Then log X-Forwarded-For, and run suggest on that log with --trusted-proxies."
	if c.Forwarded() {
		remedy = "The log has forwarded addresses, so run suggest again with --trusted-proxies."
	}
	return append(warnings, c.Warnings(remedy)...)
}
