package node

import (
	"cmp"
	"errors"
	"net/netip"
	"slices"

	"go.uber.org/zap"

	"github.com/ccguard/ccguard/core"
	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/engine/selector"
	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/node/cluster"
	"github.com/ccguard/ccguard/internal/node/notify"
	"github.com/ccguard/ccguard/internal/node/statefile"
	"github.com/ccguard/ccguard/internal/requests/crawler"
	"github.com/ccguard/ccguard/internal/requests/lists"
)

// Revision is one version of the node's config. It is staged, perhaps started,
// and in the end released.
//
// A reload starts the new Revision and then releases the old one or, if some
// other part of the host failed, the new one. So Start does only what Release
// can undo. A change of state_dir, redis or secret cannot be undone, and waits
// until its Revision is the only one.
type Revision struct {
	node       *Node
	generation *engine.Generation
	listeners  []listenerID
	tls        *certificates // of ext_authz, or nil
	token      string        // of admin
	secret     string
	stateDir   string
	fleet      fleetSettings
	webhooks   []notify.Target
	released   bool // guarded by node.mu
	// stopDownloads is set by Start.
	stopDownloads func()
}

// fleetSettings is all that a Cluster is started with. Its zero means no Redis.
type fleetSettings struct {
	redis        config.Redis
	sharesSecret bool
}

// Stage checks a config and reads the files that it names. It changes nothing.
func (n *Node) Stage(cfg *config.Config) (*Revision, error) {
	if n.options.Standalone {
		cfg = cfg.Standalone()
	}
	generation, err := n.engine.Stage(cfg)
	if err != nil {
		return nil, err
	}
	r := &Revision{node: n, generation: generation, stateDir: cmp.Or(cfg.StateDir, n.options.DefaultStateDir)}
	if err := r.resolve(cfg); err != nil {
		generation.Release()
		return nil, err
	}
	return r, nil
}

func (r *Revision) resolve(cfg *config.Config) (err error) {
	if r.secret, err = cfg.Secret.Reveal(); err != nil {
		return at(cfg.SecretPos, "secret", err)
	}
	if r.webhooks, err = resolveNotify(cfg); err != nil {
		return err
	}
	if x := cfg.ExtAuthz; x != nil {
		r.listeners = append(r.listeners, listenerID{ExtAuthz, x.Listen})
		if x.Cert != "" {
			if r.tls, err = loadCertificates(*x); err != nil {
				return at(x.Pos, "ext_authz", err)
			}
		}
	}
	if f := cfg.ForwardAuth; f != nil {
		r.listeners = append(r.listeners, listenerID{ForwardAuth, f.Listen})
	}
	if a := cfg.Admin; a != nil && a.Listen != config.AdminOff {
		r.listeners = append(r.listeners, listenerID{adminRole, a.Listen})
		if r.token, err = a.Token.Reveal(); err != nil {
			return at(a.Pos, "admin: token", err)
		}
	}
	if redis := cfg.Redis; redis != nil {
		if err := cluster.Check(*redis); err != nil {
			return err
		}
		r.fleet = fleetSettings{redis: redis.WithDefaults(), sharesSecret: r.secret == ""}
		r.fleet.redis.Pos = "" // a line that moved is no reason to reconnect
	}
	return nil
}

func at(pos config.Pos, setting string, err error) error {
	return &config.Error{Pos: pos, Problem: setting + ": " + err.Error()}
}

// Guard returns the guard of a named policy that the config has. It works before
// Start, and keeps to this config after a reload.
func (r *Revision) Guard(policy string) *core.Guard {
	return (*core.Guard)(selector.Fixed(r.node.engine, r.generation.Policy(policy)))
}

// Screen is engine.Policy.Screen for a named policy that the config has.
func (r *Revision) Screen(policy string, trusted func(netip.Addr) bool) (shutsOut func(netip.Addr) bool) {
	return r.generation.Policy(policy).Screen(trusted)
}

// AddGuard is Guard for an inline policy, which it adds to the config.
func (r *Revision) AddGuard(policy config.Policy) (*core.Guard, error) {
	p, err := r.generation.Add(policy)
	if err != nil {
		return nil, err
	}
	return (*core.Guard)(selector.Fixed(r.node.engine, p)), nil
}

// Lists returns the lists that the config names. Those with URLs are downloaded from Start on.
func (r *Revision) Lists() []*lists.List { return r.generation.Lists().All() }

// Replace puts cfg in force and then releases old, which may be nil. On an error nothing changes.
func (n *Node) Replace(old *Revision, cfg *config.Config) (*Revision, error) {
	next, err := n.Stage(cfg)
	if err != nil {
		return old, err
	}
	if err := next.Start(); err != nil {
		next.Release()
		return old, err
	}
	if old != nil {
		old.Release()
	}
	return next, nil
}

// Start puts the revision in force, or fails and changes nothing. A listener
// that another started revision also has keeps its connections.
func (r *Revision) Start() error {
	n := r.node
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.closed || r.released || slices.Contains(n.revisions, r) {
		return errors.New("this configuration was already started or stopped")
	}
	sockets, err := n.bind(r.listeners)
	if err != nil {
		return err
	}
	r.stopDownloads = n.downloads.Follow(r.Lists(), r.stateDir)
	n.warnOf(r.generation)
	n.revisions = append(n.revisions, r)
	r.generation.Commit()
	n.applySoleRevision() // before any socket is served, so that the first call meets the stored bans
	for p, socket := range sockets {
		n.endpoints[p] = n.serve(p, socket, r)
	}
	n.reconcileEndpoints()
	return nil
}

// Release ends the revision, started or not. If it was in force, the one
// before it takes over. With none left, the node stops its background work.
func (r *Revision) Release() {
	n := r.node
	n.mu.Lock()
	defer n.mu.Unlock()
	if i := slices.Index(n.revisions, r); i >= 0 {
		n.revisions = slices.Delete(n.revisions, i, i+1)
		n.reconcileEndpoints()
		n.applySoleRevision()
	}
	r.release()
}

func (r *Revision) release() {
	if !r.released {
		r.released = true
		if r.stopDownloads != nil {
			r.stopDownloads()
		}
		r.generation.Release()
	}
}

// applySoleRevision makes the changes that cannot be undone. It does nothing
// while there are two revisions, since the reload may yet fail.
func (n *Node) applySoleRevision() {
	switch len(n.revisions) {
	case 0:
		n.crawlers.Use(crawler.Off)
		n.useFleet(fleetSettings{})
		n.stopWorkers()
		n.useStateDir("")
	case 1:
		r := n.revisions[0]
		if n.workers == nil && r.stateDir == "" && r.fleet == (fleetSettings{}) {
			n.events.log.Error("bans are in force but are not being saved", zap.Error(errNoStateDir))
		}
		if n.workers == nil {
			n.followWallClock() // before stored bans are read; from now on a worker does it
		}
		n.useStateDir(r.stateDir)
		n.secret.use(r.secret)
		n.useFleet(r.fleet)
		n.notifier.Use(r.webhooks)
		n.crawlers.Use(r.generation.Config().Resolver)
		n.startWorkers()
		n.warnIfCPUUnreadable(r.generation)
	}
}

func (n *Node) useStateDir(dir string) {
	if dir == n.stateDir {
		if s := n.store.Load(); s != nil {
			s.RestoreOrigins()
			s.RestoreQuotas()
		}
		return
	}
	n.stateDir = dir
	n.incidents.Use(dir)
	if old := n.store.Swap(nil); old != nil {
		old.Close()
	}
	if dir != "" {
		// Its first Sync copies the engine's records, and so covers bans issued meanwhile.
		store, stored := statefile.Open(dir, n.engine, n.events.sampled)
		n.store.Store(store)
		n.secret.recall(stored)
	}
}

func (n *Node) useFleet(s fleetSettings) {
	if s == n.fleet {
		return
	}
	n.fleet = s
	if old := n.cluster.Swap(nil); old != nil {
		old.Close()
	}
	if s == (fleetSettings{}) {
		return
	}
	o := cluster.Options{OnReputation: n.saveReputation, Configured: n.secret.written}
	if s.sharesSecret {
		o.Secret, o.OnSecret = n.secret.current(), n.secret.adopt
	}
	c, err := cluster.Start(n.engine, s.redis, n.events.sampled, o)
	if err != nil {
		n.fleet = fleetSettings{}
		n.events.log.Error("limits are local, since Redis cannot be used", zap.Error(err))
		return
	}
	n.cluster.Store(c)
}
