package suggest

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/requests/key"
	"github.com/ccguard/ccguard/internal/requests/lists"
	"github.com/ccguard/ccguard/internal/requests/request"
	"github.com/ccguard/ccguard/internal/tools/accesslog"
	"github.com/ccguard/ccguard/internal/tools/ranking"
)

const (
	// manyBrowsers is more user agents than one person has.
	manyBrowsers = 5
	// fewAddresses is how many of the busiest addresses are examined.
	fewAddresses = 32
	// muchTraffic is the percentage of requests that is worth a warning.
	muchTraffic = 20
	// maxCarriers bounds the addresses that are followed to find the busiest.
	maxCarriers = 1 << 12
)

// cloudflareRanges are its published networks. It spreads visitors over so
// many addresses that none shows many browsers. They serve a warning alone and
// never reach a rule, so a stale list does no harm.
const cloudflareRanges = `103.21.244.0/22 103.22.200.0/22 103.31.4.0/22 104.16.0.0/13 104.24.0.0/14
	108.162.192.0/18 131.0.72.0/22 141.101.64.0/18 162.158.0.0/15 172.64.0.0/13 173.245.48.0/20
	188.114.96.0/20 190.93.240.0/20 197.234.240.0/22 198.41.128.0/17
	2400:cb00::/32 2405:8100::/32 2405:b500::/32 2606:4700::/32 2803:f800::/32 2a06:98c0::/29 2c0f:f248::/32`

var forwardedFor = request.HeaderName("X-Forwarded-For")

// proxies finds each request's client, and notices clients that are proxies.
type proxies struct {
	given               config.Prefixes
	trusted, cloudflare *lists.Addresses
	carriers            *ranking.Table[key.Key, carrier]

	requests, nameless, viaCloudflare int64
	// viaPrivate counts requests that a private address forwarded, and
	// withHeader those whose lines have a forwarded address at all.
	viaPrivate, withHeader int64
}

// carrier is an address and the traffic that it brought.
type carrier struct {
	name     string
	requests int64
	// browsers has the hashes of its first few user agents.
	browsers []uint64
}

func newProxies(given config.Prefixes) (p *proxies, err error) {
	p = &proxies{given: given, carriers: ranking.NewTable[key.Key](maxCarriers, func(c *carrier) int64 { return c.requests })}
	if p.trusted, err = addressList(given, "private_ranges"); err != nil {
		return nil, err
	}
	p.cloudflare, err = addressList(nil, cloudflareRanges)
	return p, err
}

func addressList(networks config.Prefixes, words string) (*lists.Addresses, error) {
	more, err := config.ParsePrefixes(strings.Fields(words)...)
	if err != nil {
		return nil, err
	}
	return lists.NewAddresses(slices.Concat(networks, more), nil), nil
}

// client returns the address that the suggested rules will count.
func (p *proxies) client(e *accesslog.Entry, r *request.Request) (client netip.Addr, known bool) {
	if e.Holds&accesslog.Address == 0 {
		p.nameless++
		return client, false
	}
	if len(p.given) == 0 && e.Client.IsValid() && e.Client != e.Peer {
		return e.Client, true
	}
	client, _ = r.Forwarded(forwardedFor, p.trusted)
	if client != e.Peer && !slices.ContainsFunc(p.given, func(n netip.Prefix) bool { return n.Contains(e.Peer) }) {
		p.viaPrivate++
	}
	return client, true
}

// nameOf returns the host name that the log has for a client, if any.
func nameOf(client netip.Addr, e *accesslog.Entry) string {
	if client == e.Peer {
		return e.PeerName
	}
	return ""
}

func (p *proxies) add(k key.Key, client netip.Addr, e *accesslog.Entry) {
	p.requests++
	if e.ForwardedFor != "" {
		p.withHeader++
	}
	if p.cloudflare.Lookup(client) == lists.Allowed {
		p.viaCloudflare++
	}
	c := p.carriers.Get(k)
	c.requests++
	if len(c.browsers) < manyBrowsers && e.UserAgent != "" {
		if hash := xxhash.Sum64String(e.UserAgent); !slices.Contains(c.browsers, hash) {
			c.browsers = append(c.browsers, hash)
		}
		if len(c.browsers) == manyBrowsers {
			c.name = clientName(k, accesslog.Printable(nameOf(client, e)))
		}
	}
}

func clientName(k key.Key, hostName string) string {
	if hostName != "" {
		return hostName
	}
	return k.String()
}

// trustedWords returns the arguments of the trusted_proxies line. A stray
// header from the local network is no reason to trust all of it.
func (p *proxies) trustedWords() (words []string) {
	if p.viaPrivate > 0 && 100*p.viaPrivate >= p.requests {
		words = append(words, "private_ranges")
	}
	for _, network := range p.given {
		words = append(words, network.String())
	}
	return words
}

func (p *proxies) warnings() (warnings []string) {
	if p.nameless > 0 {
		warnings = append(warnings, fmt.Sprintf("Requests whose lines have no client address, left out: %d.", p.nameless))
	}
	if p.requests == 0 {
		return warnings
	}
	remedy := "Then log X-Forwarded-For, and run suggest on that log with --trusted-proxies."
	if 100*p.withHeader >= muchTraffic*p.requests {
		remedy = "The log has forwarded addresses, so run suggest again with --trusted-proxies."
	}
	const harm = "Until ccguard trusts a proxy, all its visitors share one limit."
	if share := 100 * p.viaCloudflare / p.requests; share >= muchTraffic {
		warnings = append(warnings, fmt.Sprintf("%d%% of the requests come from the addresses of Cloudflare, a CDN. %s "+
			"Save the networks listed at https://www.cloudflare.com/ips/ to a file, and name it in trusted_proxies_file. %s", share, harm, remedy))
	}
	if names, requests := p.carryingMany(); 100*requests >= muchTraffic*p.requests {
		if len(names) > maxNamed {
			names = append(names[:maxNamed:maxNamed], fmt.Sprintf("and %d more", len(names)-maxNamed))
		}
		warnings = append(warnings, fmt.Sprintf("%d%% of the requests come from a few addresses that carry many different browsers, as a proxy or CDN would: %s. %s "+
			"If they are yours, and not a flood that varies its user agent, name them in trusted_proxies. %s",
			100*requests/p.requests, strings.Join(names, ", "), harm, remedy))
	}
	return warnings
}

// carryingMany returns those of the busiest addresses that show many browsers.
func (p *proxies) carryingMany() (names []string, requests int64) {
	top := p.carriers.Heaviest()
	for _, c := range top[:min(len(top), fewAddresses)] {
		if len(c.browsers) == manyBrowsers {
			names, requests = append(names, c.name), requests+c.requests
		}
	}
	return names, requests
}
