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
	"github.com/ccguard/ccguard/internal/tools/ranking"
)

const (
	// maxClients are followed at once, in about 7 MB; 30 MB if all are refused.
	maxClients = 1 << 15
	// listed is the length of a report's lists of clients.
	listed = 20
	// noAddress names all requests whose lines have no client address.
	noAddress = "(no address)"
)

// clients follows what becomes of each client's requests.
type clients struct {
	table *ranking.Table[key.Key, client]
	// everyone counts those that the table forgets too.
	everyone *hyperloglog.Sketch
	known    int64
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
	first, last                                  time.Time
	rules                                        []string
	askedFor                                     ranking.Frequent
	userAgent                                    string
}

func newClients() *clients {
	return &clients{table: ranking.NewTable[key.Key](maxClients, (*client).weight), everyone: hyperloglog.New16NoSparse()}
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
		c.hits = &hits{name: k.String(), first: e.Time, userAgent: accesslog.Printable(e.UserAgent)}
		if e.PeerName != "" && address == e.Peer {
			c.hits.name = accesslog.Printable(e.PeerName)
		}
	}
	cs.text = e.AppendEndpoint(cs.text[:0])
	c.hits.add(e.Time, cs.text, o)
}

func (h *hits) add(at time.Time, endpoint []byte, o outcome) {
	h.last = at
	h.askedFor.Add(endpoint)
	if o.refused {
		h.refused++
	} else if o.shadowed {
		h.shadowed++
	}
	if o.refusedByOther {
		h.refusedByOther++
	}
	if o.onlyFirst() || o.onlySecond() {
		h.differing++
	}
	if (o.refused || o.shadowed) && !slices.Contains(h.rules, o.rule) {
		h.rules = append(h.rules, o.rule)
	}
}

func (cs *clients) distinct() int64 {
	if cs.table.Complete() {
		return cs.known
	}
	return int64(cs.everyone.Estimate())
}

func (cs *clients) hardestHit() []Client {
	return cs.top(func(h *hits) int64 { return h.refused + h.shadowed })
}

func (cs *clients) treatedDifferently() []Client {
	return cs.top(func(h *hits) int64 { return h.differing })
}

// top returns the clients with the highest scores above zero.
func (cs *clients) top(score func(*hits) int64) []Client {
	scored := slices.DeleteFunc(cs.table.Heaviest(), func(c *client) bool { return c.hits == nil || score(c.hits) == 0 })
	slices.SortFunc(scored, func(a, b *client) int {
		return cmp.Or(cmp.Compare(score(b.hits), score(a.hits)), strings.Compare(a.hits.name, b.hits.name))
	})
	top := []Client{}
	for _, c := range scored[:min(len(scored), listed)] {
		h := c.hits
		askedFor := h.askedFor.Top()
		for i := range askedFor {
			askedFor[i].Text = accesslog.Printable(askedFor[i].Text)
		}
		top = append(top, Client{
			Client: h.name, Requests: c.requests,
			Refused: h.refused, Shadowed: h.shadowed, RefusedByOther: h.refusedByOther, Differing: h.differing,
			First: h.first, Last: h.last, Rules: append([]string{}, h.rules...), AskedFor: askedFor, UserAgent: h.userAgent,
		})
	}
	return top
}
