// Package proxies notices when the clients of a log are really a proxy, a CDN or masked networks.
package proxies

import (
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/ccguard/ccguard/internal/requests/key"
	"github.com/ccguard/ccguard/internal/requests/lists"
	"github.com/ccguard/ccguard/internal/tools/accesslog"
	"github.com/ccguard/ccguard/internal/tools/ranking"
)

const (
	// manyBrowsers is more user agents than one person has.
	manyBrowsers = 5
	// fewAddresses is how many of the busiest addresses are examined, and maxNamed how many a warning names.
	fewAddresses, maxNamed = 32, 8
	// muchTraffic is the percentage of requests that is worth a warning, and nearlyAll what one address must send for one.
	muchTraffic, nearlyAll = 20, 95
	// fewRequests is too few for one address's share to mean anything.
	fewRequests = 20
	// maxCarriers bounds the addresses that are followed to find the busiest.
	maxCarriers = 1 << 10
)

// cloudflareRanges are its published networks. It spreads visitors over so
// many addresses that none shows many browsers. They serve a warning alone and
// never reach a rule, so a stale list does no harm.
const cloudflareRanges = `103.21.244.0/22 103.22.200.0/22 103.31.4.0/22 104.16.0.0/13 104.24.0.0/14
	108.162.192.0/18 131.0.72.0/22 141.101.64.0/18 162.158.0.0/15 172.64.0.0/13 173.245.48.0/20
	188.114.96.0/20 190.93.240.0/20 197.234.240.0/22 198.41.128.0/17
	2400:cb00::/32 2405:8100::/32 2405:b500::/32 2606:4700::/32 2803:f800::/32 2a06:98c0::/29 2c0f:f248::/32`

// Detector looks at each request's client, in bounded memory.
type Detector struct {
	cloudflare *lists.Addresses
	carriers   *ranking.Table[key.Key, carrier]

	requests, viaCloudflare int64
	// withHeader counts the requests whose lines have a forwarded address.
	withHeader int64
}

// carrier is an address and the traffic that it brought.
type carrier struct {
	address  key.Key
	hostName string
	requests int64
	// agents has the hashes of its first few user agents.
	agents   [manyBrowsers]uint64
	browsers int
	masked   bool
}

// NewDetector returns one that has seen nothing.
func NewDetector() *Detector {
	var networks []netip.Prefix
	for word := range strings.FieldsSeq(cloudflareRanges) {
		networks = append(networks, netip.MustParsePrefix(word))
	}
	return &Detector{
		cloudflare: lists.NewAddresses(networks, nil),
		carriers:   ranking.NewTable[key.Key](maxCarriers, func(c *carrier) int64 { return c.requests }),
	}
}

// Add counts a request for the client that the rules see, whose key is k.
func (d *Detector) Add(k key.Key, client netip.Addr, e *accesslog.Entry) {
	d.requests++
	if e.ForwardedFor != "" {
		d.withHeader++
	}
	if d.cloudflare.Lookup(client) == lists.Allowed {
		d.viaCloudflare++
	}
	c := d.carriers.Get(k)
	if c.requests++; c.requests == 1 {
		c.address, c.hostName = k, strings.Clone(e.NameOf(client))
		c.masked = isMasked(client, c.hostName)
	}
	if c.browsers < manyBrowsers && e.UserAgent != "" {
		if hash := xxhash.Sum64String(e.UserAgent); !slices.Contains(c.agents[:c.browsers], hash) {
			c.agents[c.browsers] = hash
			c.browsers++
		}
	}
}

// crossedOut fits an address whose end is replaced by letters, which a log passes for a host name.
var crossedOut = regexp.MustCompile(`^\d+(\.\d+)*(\.[xX]+)+$`)

// isMasked reports whether an address ends as anonymisers leave it: at most a /24 or a /48, and then zeros.
func isMasked(a netip.Addr, hostName string) bool {
	bits := 48
	if a.Is4() {
		bits = 24
	}
	return a.IsValid() && netip.PrefixFrom(a, bits).Masked().Addr() == a || crossedOut.MatchString(hostName)
}

// mostlyMasked allows for the few whole addresses that an anonymiser leaves, such as those of the other family.
func mostlyMasked(all []*carrier) bool {
	masked := 0
	for _, c := range all {
		if c.masked {
			masked++
		}
	}
	return 2*masked > len(all)
}

func (c *carrier) name() string {
	if c.hostName != "" {
		return accesslog.Printable(c.hostName)
	}
	return c.address.String()
}

// Requests returns how many were added.
func (d *Detector) Requests() int64 { return d.requests }

// Forwarded reports whether the log has the addresses that a proxy forwards.
func (d *Detector) Forwarded() bool { return 100*d.withHeader >= muchTraffic*d.requests }

// Warnings returns a paragraph for each sign of a proxy or of masking. The former end with the remedy.
func (d *Detector) Warnings(remedy string) (warnings []string) {
	if d.requests == 0 {
		return nil
	}
	warn := func(requests int64, from, advice string) {
		warnings = append(warnings, fmt.Sprintf("%d%% of the requests come from %s. Until ccguard trusts a proxy, all its visitors share one limit. %s %s",
			100*requests/d.requests, from, advice, remedy))
	}
	if 100*d.viaCloudflare >= muchTraffic*d.requests {
		warn(d.viaCloudflare, "the addresses of Cloudflare, a CDN",
			"Add a trusted_proxies_file line for each of https://www.cloudflare.com/ips-v4 and https://www.cloudflare.com/ips-v6.")
	}
	top := d.carriers.Heaviest()
	if mostlyMasked(top) {
		warnings = append(warnings, "The addresses in the log seem to be masked, so each client here is a whole network of visitors. "+
			"Limits per client refuse more than they would live, and suggested ones are too high. Use a log with whole addresses.")
	} else if names, requests := carryingMany(top); 100*requests >= muchTraffic*d.requests {
		warn(requests, "a few addresses that carry many different browsers, as a proxy or CDN would: "+names,
			"If they are yours, and not a flood that varies its user agent, name them in trusted_proxies.")
	} else if d.requests >= fewRequests && 100*top[0].requests >= nearlyAll*d.requests {
		warn(top[0].requests, "one address, as they would behind a proxy: "+top[0].name(), "If it is yours, name it in trusted_proxies.")
	}
	return warnings
}

// carryingMany names those of the busiest addresses that show many browsers.
func carryingMany(top []*carrier) (list string, requests int64) {
	var names []string
	for _, c := range top[:min(len(top), fewAddresses)] {
		if c.browsers == manyBrowsers {
			names, requests = append(names, c.name()), requests+c.requests
		}
	}
	if len(names) > maxNamed {
		names = append(names[:maxNamed:maxNamed], fmt.Sprintf("and %d more", len(names)-maxNamed))
	}
	return strings.Join(names, ", "), requests
}
