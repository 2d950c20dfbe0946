package protect

import (
	"hash/crc32"
	"iter"
	"maps"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ccguard/ccguard/internal/defences/known"
)

// Settings are what a policy says.
type Settings struct {
	// Reserves are shares of an origin, from 0 to 1.
	Reserves []float64
	// MaxConcurrency, unless 0, bounds the requests in flight for all ranks. It is
	// one number for the policy, whose origins are then guarded as one.
	MaxConcurrency int
	// Queue is the longest that a request waits.
	Queue time.Duration
	// Shadow gives the same outcomes, but takes every request to go on at once.
	Shadow bool
}

// mostOrigins bounds the origins of a policy. Further names share the unnamed one.
const mostOrigins = 4096

// Origins are the backends of one policy, by name. Each is learnt apart, and they
// share their known clients. It is safe for concurrent use.
type Origins struct {
	now     func() int64
	clients *known.Table
	unnamed *Origin
	asOne   atomic.Bool

	mu       sync.RWMutex // comes before an Origin's
	settings Settings
	named    map[string]*Origin
	byDigest map[uint32]*Origin
	// stored are the histories of origins that no request has named yet.
	stored  map[string]History
	drained bool
}

// New returns Origins that know nothing yet.
func New(s Settings, clients *known.Table, now func() int64) *Origins {
	all := &Origins{now: now, clients: clients, unnamed: newOrigin(0, s, clients, now)}
	all.Configure(s)
	return all
}

// Named returns an origin, and makes it if it is new. The name may be empty.
func (all *Origins) Named(name string) *Origin {
	if name == "" || all.asOne.Load() {
		return all.unnamed
	}
	all.mu.RLock()
	o := all.named[name]
	all.mu.RUnlock()
	if o == nil {
		o = all.add(strings.Clone(name))
	}
	return o
}

func (all *Origins) add(name string) *Origin {
	all.mu.Lock()
	defer all.mu.Unlock()
	switch {
	case all.named[name] != nil:
		return all.named[name]
	case len(all.named) >= mostOrigins:
		return all.unnamed
	case all.named == nil:
		all.named, all.byDigest = map[string]*Origin{}, map[uint32]*Origin{}
	}
	o := newOrigin(crc32.ChecksumIEEE([]byte(name)), all.settings, all.clients, all.now)
	o.drained, all.named[name], all.byDigest[o.name] = all.drained, o, o
	if h, ok := all.stored[name]; ok {
		o.restore(h)
		delete(all.stored, name)
	} else if h, ok := all.unnamed.history(); ok && len(all.named) == 1 {
		o.restore(h) // it was learnt before the proxy gave names
	}
	return o
}

// each yields the origins by name, with no lock held.
func (all *Origins) each() iter.Seq2[string, *Origin] {
	return func(yield func(string, *Origin) bool) {
		all.mu.RLock()
		named := maps.Clone(all.named)
		all.mu.RUnlock()
		if yield("", all.unnamed) {
			maps.All(named)(yield)
		}
	}
}

// Configure changes the settings, and keeps all that was learnt.
func (all *Origins) Configure(s Settings) {
	all.mu.Lock()
	all.settings = s
	all.asOne.Store(s.MaxConcurrency > 0)
	all.mu.Unlock()
	for _, o := range all.each() {
		o.configure(s)
	}
}

// Drain ends every wait, now and from now on, so that a shutdown need not wait for
// any. The limits stay: a queue that was let go at once would bury its origin.
func (all *Origins) Drain() {
	all.mu.Lock()
	all.drained = true
	all.mu.Unlock()
	for _, o := range all.each() {
		o.drain()
	}
}

// ReportRemote takes in news of a request that goes on in a proxy. Another node may have admitted it.
func (all *Origins) ReportRemote(rc *Receipt, r Report) {
	o := all.unnamed
	if rc.origin != 0 {
		all.mu.RLock()
		o = all.byDigest[rc.origin]
		all.mu.RUnlock()
	}
	if o != nil {
		o.reportRemote(rc, r)
	}
}
