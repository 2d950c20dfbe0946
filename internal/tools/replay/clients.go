package replay

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/axiomhq/hyperloglog"

	"github.com/ccguard/ccguard/internal/requests/key"
	"github.com/ccguard/ccguard/internal/tools/accesslog"
	"github.com/ccguard/ccguard/internal/tools/proxies"
	"github.com/ccguard/ccguard/internal/tools/ranking"
)

const (
	// maxClients are followed at once, in about 7 MB; 30 MB if all are refused.
	maxClients = 1 << 15
	// listed is the length of a report's lists of clients.
	listed = 20
	// listedInPage is their length in the page, which adds the hardest hit of each rule that is not among them.
	listedInPage = 200
	// noAddress names all requests whose lines have no client address.
	noAddress = "(no address)"
)

// clients follows what becomes of each client's requests.
type clients struct {
	table *ranking.Table[key.Key, client]
	// everyone counts those that the table forgets too.
	everyone *hyperloglog.Sketch
	known    int64
	proxies  *proxies.Detector
	text     []byte
}

type client struct {
	requests int64
	hits     *hits
}

// hits describes a client's refused requests.
type hits struct {
	name                                         string
	refused, shadowed, refusedByOther, differing int64
	// rules has those of the first file that hit the client, and shadowRules the ones that did so only in shadow.
	rules, shadowRules []string
	// byFirst is about the first file's refusals or, until it has made one, its shadow's.
	// byEither is nil unless there is a second.
	byFirst  refusals
	byEither *refusals
}

// refusals describes some of a client's requests.
type refusals struct {
	first, last time.Time
	askedFor    ranking.Frequent
	userAgent   string
}

func newClients() *clients {
	return &clients{table: ranking.NewTable[key.Key](maxClients, (*client).weight), everyone: hyperloglog.New16NoSparse(), proxies: proxies.NewDetector()}
}

// weight puts any refused client above all others.
func (c *client) weight() int64 {
	if h := c.hits; h != nil {
		return 1<<60 + h.refused + h.shadowed + h.differing
	}
	return c.requests
}

func (cs *clients) add(address netip.Addr, e *accesslog.Entry, o outcome) {
	k := key.Network(address, 32, 64)
	if e.PeerName == noAddress {
		k = key.Key{}
	} else {
		cs.proxies.Add(k, address, e)
	}
	c := cs.table.Get(k)
	if c.requests++; c.requests == 1 && e.PeerName != noAddress {
		cs.known++
		cs.text = k.Append(cs.text[:0])
		cs.everyone.Insert(cs.text)
	}
	if !o.refused && !o.shadowed && !o.refusedByOther {
		return
	}
	if c.hits == nil {
		c.hits = &hits{name: k.String()}
		if name := e.NameOf(address); name != "" {
			c.hits.name = accesslog.Printable(name)
		}
		if o.compared {
			c.hits.byEither = new(refusals)
		}
	}
	cs.text = e.AppendEndpoint(cs.text[:0])
	c.hits.add(e, cs.text, o)
}

func (h *hits) add(e *accesslog.Entry, endpoint []byte, o outcome) {
	if o.refused {
		if h.refused++; h.refused == 1 {
			h.byFirst = refusals{}
		}
	} else if o.shadowed {
		h.shadowed++
	}
	if o.refusedByOther {
		h.refusedByOther++
	}
	if o.onlyFirst() || o.onlySecond() {
		h.differing++
	}
	if o.refused || o.shadowed && h.refused == 0 {
		h.byFirst.add(e, endpoint)
	}
	if o.compared && (o.refused || o.refusedByOther) {
		h.byEither.add(e, endpoint)
	}
	if (o.refused || o.shadowed) && !slices.Contains(h.rules, o.rule) {
		if h.rules = append(h.rules, o.rule); !o.refused {
			h.shadowRules = append(h.shadowRules, o.rule)
		}
	}
}

func (r *refusals) add(e *accesslog.Entry, endpoint []byte) {
	if r.first.IsZero() {
		r.first, r.userAgent = e.Time, accesslog.Printable(e.UserAgent)
	}
	r.last = e.Time
	r.askedFor.Add(endpoint)
}

func (cs *clients) distinct() int64 {
	if cs.table.Complete() {
		return cs.known
	}
	return int64(cs.everyone.Estimate())
}

func (cs *clients) proxyWarnings() []string {
	if cs.proxies.Forwarded() {
		return cs.proxies.Warnings("The log has forwarded addresses, so a replay will then use them.")
	}
	return cs.proxies.Warnings("Then log X-Forwarded-For, and replay that log.")
}

// hardestHit puts whoever was refused in earnest before those hit only in shadow.
func (cs *clients) hardestHit() (few, top []Client, more int64) {
	return cs.top(func(h *hits) int64 { return h.refused<<32 + h.shadowed }, func(h *hits) *refusals { return &h.byFirst })
}

func (cs *clients) treatedDifferently() (few, top []Client, more int64) {
	return cs.top(func(h *hits) int64 { return h.differing }, func(h *hits) *refusals { return h.byEither })
}

// top returns the clients with the highest scores above zero, as a short list and as the page's, and how many the short one leaves out.
func (cs *clients) top(score func(*hits) int64, describe func(*hits) *refusals) (few, top []Client, more int64) {
	scored := slices.DeleteFunc(cs.table.Heaviest(), func(c *client) bool { return c.hits == nil || score(c.hits) == 0 })
	slices.SortFunc(scored, func(a, b *client) int {
		return cmp.Or(cmp.Compare(score(b.hits), score(a.hits)), strings.Compare(a.hits.name, b.hits.name))
	})
	top = []Client{}
	shown := map[string]bool{}
	for i, c := range scored {
		h, r, rulesShown := c.hits, describe(c.hits), len(shown)
		for _, rule := range h.rules {
			shown[rule] = true
		}
		if i >= listedInPage && len(shown) == rulesShown {
			continue
		}
		askedFor := r.askedFor.Top()
		for i := range askedFor {
			askedFor[i].Text = accesslog.Printable(askedFor[i].Text)
		}
		top = append(top, Client{
			Client: h.name, Requests: c.requests,
			Refused: h.refused, Shadowed: h.shadowed, RefusedByOther: h.refusedByOther, Differing: h.differing,
			First: r.first, Last: r.last, Rules: append([]string{}, h.rules...), ShadowRules: h.shadowRules, AskedFor: askedFor, UserAgent: r.userAgent,
		})
	}
	few = top[:min(len(top), listed)]
	return few, top, int64(len(scored) - len(few))
}
