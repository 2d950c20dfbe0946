package suggest

import (
	"cmp"
	"math/bits"
	"net/http"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/ccguard/ccguard/internal/requests/key"
	"github.com/ccguard/ccguard/internal/tools/accesslog"
	"github.com/ccguard/ccguard/internal/tools/ranking"
)

const (
	// spikeSeconds is about as long as a heavy page takes to load.
	spikeSeconds = 10
	// minAssets is how many different assets make a page load.
	minAssets = 3
	// minHammering is the fewest requests in which a visit shows its purpose.
	minHammering = 30
)

// assetExtensions end the paths of what a page brings with it.
var assetExtensions = []string{
	".css", ".js", ".mjs", ".map", ".png", ".jpg", ".jpeg", ".gif", ".webp", ".avif", ".svg", ".ico",
	".woff", ".woff2", ".ttf", ".otf", ".eot", ".mp4", ".webm", ".m4s", ".wasm",
}

var writeMethods = []string{http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete}

// visit is what one client did in one period.
type visit struct {
	client key.Key
	// name is set when the log has a host name for the client.
	name string
	// period is an index into survey.crowds.
	period int
	// luck is uniform in [0, 1), and decides whether the visit is sampled.
	luck float64

	// Each of these is what one of the suggested rules would count.
	requests, spike, pages, writes, misses int

	failed int
	// assets has a bit set for each different asset that was served.
	assets    uint64
	endpoints ranking.Frequent
	// agent is the user agent of most requests, if any is, and lead its lead in the vote.
	agent string
	lead  int

	// seconds counts the requests of the last seconds up to now, and recent is their sum.
	seconds [spikeSeconds]int32
	now     int64
	recent  int
}

// add counts a request. The path is normalised, and endpoint is "METHOD path".
func (v *visit) add(e *accesslog.Entry, cleanPath string, endpoint []byte, asset bool) {
	v.requests++
	v.addAgent(e.UserAgent[:min(len(e.UserAgent), ranking.MaxText)])
	v.addToSpike(e.Time.Unix())
	v.endpoints.Add(endpoint)
	if slices.Contains(writeMethods, e.Method) {
		v.writes++
	}
	if clientError(e.Status) {
		v.failed++
	}
	if !asset {
		v.pages++
		if e.Status == http.StatusNotFound {
			v.misses++
		}
	} else if e.Method == http.MethodGet && served(e.Status) {
		v.assets |= 1 << (xxhash.Sum64String(cleanPath) % 64)
	}
}

// addAgent is the Boyer-Moore majority vote.
func (v *visit) addAgent(agent string) {
	switch {
	case agent == v.agent:
		v.lead++
	case v.lead > 0:
		v.lead--
	default:
		v.agent, v.lead = strings.Clone(agent), 1
	}
}

func (v *visit) clientName() string { return cmp.Or(v.name, v.client.String()) }

func served(status int) bool { return status/100 == 2 || status == http.StatusNotModified }

func clientError(status int) bool { return status/100 == 4 }

func (v *visit) addToSpike(second int64) {
	for s := max(v.now, second-spikeSeconds) + 1; s <= second; s++ {
		v.recent -= int(v.seconds[s%spikeSeconds])
		v.seconds[s%spikeSeconds] = 0
	}
	v.now = second
	v.seconds[second%spikeSeconds]++
	v.recent++
	v.spike = max(v.spike, v.recent)
}

// loadsPages reports whether the client fetched assets as a browser does.
func (v *visit) loadsPages() bool { return bits.OnesCount64(v.assets) >= minAssets }

// repeats reports whether nine in ten of many requests went to one or two
// endpoints, such as a form and its target.
func (v *visit) repeats() bool {
	return v.requests >= minHammering && 10*v.favouriteCount() >= 9*v.requests
}

func (v *visit) favourites() []ranking.Count {
	top := v.endpoints.Top()
	return top[:min(len(top), 2)]
}

func (v *visit) favouriteCount() (n int) {
	for _, f := range v.favourites() {
		n += int(f.Count)
	}
	return n
}

// fails reports whether four in five of many requests were answered 4xx.
func (v *visit) fails() bool { return v.requests >= minHammering && 5*v.failed >= 4*v.requests }

// hammers reports whether the visit looks like flooding, guessing or scanning.
func (v *visit) hammers() bool { return v.fails() || !v.loadsPages() && v.repeats() }

// uses returns how often at least the visit asked for an endpoint.
func (v *visit) uses(endpoint string) int {
	for _, c := range v.endpoints.Top() {
		if c.Text == endpoint {
			return int(c.Count)
		}
	}
	return 0
}

// writeEndpoint splits an endpoint that changes something, if its path can
// stand in a rule as it is: no wildcard, quote, brace or space.
func writeEndpoint(endpoint string) (method, cleanPath string, ok bool) {
	method, cleanPath, _ = strings.Cut(endpoint, " ")
	plain := strings.HasPrefix(cleanPath, "/") && len(endpoint) < ranking.MaxText &&
		strings.Trim(cleanPath, "abcdefghijklmnopqrstuvwxyz0123456789/._-~") == ""
	return method, cleanPath, plain && slices.Contains(writeMethods, method)
}
