// Package node is what a running process needs around the engine: listeners,
// the state file, Redis, logs and periodic work, kept going across reloads.
// `ccguard serve`, the Caddy module and each rules.File have one Node.
package node

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"github.com/ccguard/ccguard/core"
	"github.com/ccguard/ccguard/internal/defences/known"
	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/engine/selector"
	"github.com/ccguard/ccguard/internal/node/admin"
	"github.com/ccguard/ccguard/internal/node/clock"
	"github.com/ccguard/ccguard/internal/node/cluster"
	"github.com/ccguard/ccguard/internal/node/cpu"
	"github.com/ccguard/ccguard/internal/node/download"
	"github.com/ccguard/ccguard/internal/node/incidents"
	"github.com/ccguard/ccguard/internal/node/metrics"
	"github.com/ccguard/ccguard/internal/node/notify"
	"github.com/ccguard/ccguard/internal/node/statefile"
	"github.com/ccguard/ccguard/internal/requests/crawler"
	"github.com/ccguard/ccguard/internal/requests/key"
)

// Options is what differs between the programs that host a Node.
type Options struct {
	// Logger may be nil.
	Logger *zap.Logger
	// DefaultStateDir serves a config without state_dir. With neither, nothing is saved.
	DefaultStateDir string
	// Standalone turns on the default listeners of `ccguard serve`.
	Standalone bool
	// Servers has a front door for each role of listener. Only a node that starts needs it.
	Servers map[Role]NewServer
	// OnBan hears of each ban that this node issues, off the request path.
	OnBan func(engine.Ban)
	// OnIncident hears of the start and the end of each attack, off the request path.
	OnIncident func(incidents.Incident)
	// Now replaces the clock.
	Now func() time.Time
	// Listen replaces the binding of "host:port" and "unix/<path>".
	Listen func(addr string) (net.Listener, error)
}

// Node owns one engine for the life of a process.
type Node struct {
	options   Options
	engine    *engine.Engine
	events    *eventLog
	meter     *cpu.Meter
	history   *metrics.History
	secret    secret
	crawlers  *crawler.Verifier
	downloads *download.Follower
	incidents *incidents.Recorder
	notifier  *notify.Notifier
	// wallClock is the system's time, which may be corrected while the process runs.
	wallClock func() time.Time

	// Requests read these, so they are not behind mu. Either may be nil.
	store   atomic.Pointer[statefile.Store]
	cluster atomic.Pointer[cluster.Cluster]

	mu        sync.Mutex
	revisions []*Revision // started and not released, oldest first
	endpoints map[listenerID]*endpoint
	fleet     fleetSettings // what cluster was started with
	stateDir  string        // where store is
	workers   *workers      // nil without a revision
	closed    bool

	// draining has the servers whose sockets have closed and whose calls are
	// finishing. abortDrain ends drainCtx, which makes them drop those calls.
	draining   sync.WaitGroup
	drainCtx   context.Context
	abortDrain context.CancelFunc
}

// New returns a node that does nothing until a Revision starts.
func New(o Options) *Node {
	n := &Node{options: o, meter: cpu.NewMeter(os.DirFS("/")), endpoints: map[listenerID]*endpoint{}}
	if o.Now == nil {
		o.Now = clock.Source()
	}
	if n.wallClock = o.Now; n.wallClock == nil {
		n.wallClock = time.Now
	}
	n.crawlers = crawler.NewVerifier(func() time.Time { return n.engine.Now() }, func(err error) {
		n.events.sampled.Warn("crawler not verified", zap.Error(err))
	})
	n.engine = engine.New(engine.Options{Crawlers: n.crawlers, Now: o.Now, OnEvent: n.dispatch, OnReputation: n.dispatchReputation, OnQuota: n.saveQuota, CPU: n.meter.Percent})
	n.events = newEventLog(cmp.Or(o.Logger, zap.NewNop()), n.engine.WallNow, o.OnBan)
	n.secret.node = n
	n.history = metrics.NewHistory(n.engine)
	n.incidents = incidents.NewRecorder(n.engine, n.events.sampled, n.announceIncident)
	n.notifier = notify.New(n.events.sampled, n.claimAttack)
	n.downloads = download.NewFollower(n.engine.WallNow, n.events.sampled)
	n.drainCtx, n.abortDrain = context.WithCancel(context.Background())
	return n
}

// Guard returns a guard that decides by the named policy of whichever config is
// in force. An empty name stands for the default policy.
func (n *Node) Guard(policy string) *core.Guard {
	return (*core.Guard)(selector.Named(n.engine, policy))
}

// Drain lets every queued request go, now and from now on, so that a shutdown need not wait for them.
func (n *Node) Drain() { n.engine.Drain() }

// Collector returns the node's metrics.
func (n *Node) Collector() prometheus.Collector { return metrics.NewCollector(n.engine, n.health) }

// API returns the routes under /ccguard/. Its host must check Host and authenticate.
func (n *Node) API() http.Handler { return admin.NewAPI(n.backend()) }

// Close lets held requests go, gives calls in progress until ctx ends, saves
// the bans, and returns when every goroutine of the node has ended.
func (n *Node) Close(ctx context.Context) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.closed = true
	defer n.abortDrain()
	defer context.AfterFunc(ctx, n.abortDrain)()

	// The rules stay in force until the last call has been answered.
	revisions := n.revisions
	n.revisions = nil
	n.engine.Drain()
	n.reconcileEndpoints()
	n.draining.Wait()
	n.applySoleRevision()
	for _, r := range revisions {
		r.release()
	}
}

// dispatch runs on the request path. Each receiver only queues, up to a bound.
func (n *Node) dispatch(ev engine.Event) {
	if s := n.store.Load(); s != nil {
		s.Note(ev)
	}
	if c := n.cluster.Load(); c != nil {
		c.Publish(ev)
	}
	ev.Ban = ev.Ban.Shifted(n.engine.WallOffset())
	cipher := n.engine.DigestKey()
	ev.Key, ev.Ban.Key = cipher.Encrypt(ev.Key), cipher.Encrypt(ev.Ban.Key)
	n.events.note(ev)
}

// dispatchReputation is dispatch for a client that has become known here.
func (n *Node) dispatchReputation(reputation known.Reputation) {
	n.saveReputation(reputation)
	if c := n.cluster.Load(); c != nil {
		c.PublishReputation(reputation)
	}
}

func (n *Node) saveReputation(reputation known.Reputation) {
	if s := n.store.Load(); s != nil {
		s.NoteReputation(reputation)
	}
}

func (n *Node) saveQuota(c *engine.Counter, k key.Key, cleared bool) {
	if s := n.store.Load(); s != nil {
		s.NoteQuota(c, k, cleared)
	}
}

// followWallClock keeps passes and stored bans true when the system's clock is corrected.
func (n *Node) followWallClock() {
	step := n.engine.FollowWallClock(n.wallClock())
	if step == 0 {
		return
	}
	if s := n.store.Load(); s != nil {
		s.Rewrite()
	}
	n.events.sampled.Info("the system clock was corrected", zap.Duration("by", step))
}

func (n *Node) backend() admin.Backend {
	return admin.Backend{Engine: n.engine, History: n.history, Incidents: n.incidents.List, Health: n.health, Save: n.save}
}

var errNoStateDir = errors.New("there is no folder to keep them in; set state_dir")

// withoutStateDir returns what is wrong with having none. With Redis nothing is: a restart finds the bans there.
func (n *Node) withoutStateDir() error {
	if n.cluster.Load() != nil {
		return nil
	}
	return errNoStateDir
}

// save returns nil once every ban and unban so far is on disk.
func (n *Node) save() error {
	if s := n.store.Load(); s != nil {
		return s.Sync()
	}
	return n.withoutStateDir()
}

func (n *Node) health() metrics.Health {
	h := metrics.Health{State: n.withoutStateDir(), UnloggedEvents: n.events.unlogged.Load(), CPU: n.meter.Percent()}
	if s := n.store.Load(); s != nil {
		h.State = s.Err()
	}
	if c := n.cluster.Load(); c != nil {
		h.Redis = new(c.Health())
	}
	return h
}
