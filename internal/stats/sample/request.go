package sample

import (
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"unicode/utf8"
	"unique"

	"github.com/ccguard/ccguard/internal/requests/key"
	"github.com/ccguard/ccguard/internal/requests/request"
	"github.com/ccguard/ccguard/internal/stats/mask"
)

const (
	// MaxText is where a client's text is cut. A text of this length or more may be only the start of one.
	MaxText = 192
	// batchSize bounds the requests that a Collector holds between two calls of Take.
	batchSize = 256
)

// Text is interned, since most requests repeat the agent, method and path of others.
type Text = unique.Handle[string]

// Request is what a matcher could tell a request by. Unknown texts are empty.
type Request struct {
	// Path is as the path matcher sees it but masked, and Parameters as request.AppendParameters writes them.
	Path, Parameters, Agent, Method, ASN, Country, JA4 Text
	Network                                            key.Key
	// HasAgent tells an empty User-Agent from none. Refused includes what only a shadow would refuse.
	HasAgent, Page, Refused bool
}

var userAgent = request.HeaderName("User-Agent")

// Describe copies what it needs of r.
func Describe(r *request.Request, client netip.Addr, refused bool) Request {
	var agent string
	lines := r.Lines(userAgent)
	if len(lines) > 0 {
		agent = lines[0]
	}
	cased, _ := r.CasedPath()
	path := strings.ToLower(string(mask.AppendPath(make([]byte, 0, MaxText+utf8.UTFMax), cased)))
	return Request{
		Agent: cut(agent), HasAgent: len(lines) > 0, Path: cut(path), Parameters: cut(string(r.AppendParameters(make([]byte, 0, MaxText)))),
		Method: cut(r.Method), ASN: cut(r.ASN()), Country: cut(r.Country()), JA4: cut(r.JA4()),
		Network: key.Network(client, 24, 48), Page: r.Navigation(), Refused: refused,
	}
}

// cut splits no character.
func cut(s string) Text {
	for i := range s {
		if i >= MaxText {
			return unique.Make(s[:i])
		}
	}
	return unique.Make(s)
}

// Collector samples requests as they are decided. Its zero value ignores them until the
// first Take, so it costs nothing where nobody reads it. It is safe for concurrent use.
type Collector struct {
	on    atomic.Bool
	mu    sync.Mutex
	batch Reservoir
}

// Offer takes a request that stands for weight of them. It reads it only if it is kept.
func (c *Collector) Offer(r *request.Request, client netip.Addr, refused bool, weight uint64) {
	if !c.on.Load() {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if priority, wanted := c.batch.draw(float64(weight)); wanted {
		c.batch.keep(entry{Weighted{Describe(r, client, refused), float64(weight)}, priority})
	}
}

// Take returns a sample of the requests since the last call.
func (c *Collector) Take() []Weighted {
	c.mu.Lock()
	defer c.mu.Unlock()
	defer c.batch.Reset()
	c.batch.size = batchSize
	c.on.Store(true)
	return c.batch.Requests()
}
