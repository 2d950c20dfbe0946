package node

import (
	"cmp"
	"errors"
	"slices"

	"go.uber.org/zap"

	"github.com/ccguard/ccguard/core"
	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/engine/selector"
	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/node/cluster"
	"github.com/ccguard/ccguard/internal/node/statefile"
)

// Load is one config's passage through a node: staged, perhaps started, released.
//
// A reload starts the new Load and then releases one of the two: the old one
// or, if some other part of the host failed, the new one. So Start does only
// what Release can undo. A change of state_dir, redis or secret cannot be
// undone, and waits until its Load is the only one.
type Load struct {
	node       *Node
	generation *engine.Generation
	places     []place
	tls        *certificates // of ext_authz, or nil
	token      string        // of admin
	secret     string
	stateDir   string
	fleet      fleetSettings
	released   bool // guarded by node.mu
}

// fleetSettings is all that a Cluster is started with. Its zero means no Redis.
type fleetSettings struct {
	redis        config.Redis
	sharesSecret bool
}

// Stage checks a config and reads the files that it names. It changes nothing.
func (n *Node) Stage(cfg *config.Config) (*Load, error) {
	if n.options.Standalone {
		cfg = cfg.Standalone()
	}
	generation, err := n.engine.Stage(cfg)
	if err != nil {
		return nil, err
	}
	l := &Load{node: n, generation: generation, stateDir: cmp.Or(cfg.StateDir, n.options.DefaultStateDir)}
	if err := l.resolve(cfg); err != nil {
		generation.Release()
		return nil, err
	}
	return l, nil
}

func (l *Load) resolve(cfg *config.Config) (err error) {
	if l.secret, err = cfg.Secret.Reveal(); err != nil {
		return at(cfg.SecretPos, "secret", err)
	}
	if x := cfg.ExtAuthz; x != nil {
		l.places = append(l.places, place{ExtAuthz, x.Listen})
		if x.Cert != "" {
			if l.tls, err = loadCertificates(*x); err != nil {
				return at(x.Pos, "ext_authz", err)
			}
		}
	}
	if a := cfg.Admin; a != nil && a.Listen != config.AdminOff {
		l.places = append(l.places, place{adminRole, a.Listen})
		if l.token, err = a.Token.Reveal(); err != nil {
			return at(a.Pos, "admin: token", err)
		}
	}
	if r := cfg.Redis; r != nil {
		if err := cluster.Check(*r); err != nil {
			return err
		}
		l.fleet = fleetSettings{redis: r.WithDefaults(), sharesSecret: l.secret == ""}
		l.fleet.redis.Pos = "" // a line that moved is no reason to reconnect
	}
	return nil
}

func at(pos config.Pos, setting string, err error) error {
	return &config.Error{Pos: pos, Problem: setting + ": " + err.Error()}
}

// Guard returns the guard of a named policy that the config has. It works before
// Start, and keeps to this config after a reload.
func (l *Load) Guard(policy string) *core.Guard {
	return (*core.Guard)(selector.Fixed(l.node.engine, l.generation.Policy(policy)))
}

// AddGuard is Guard for an inline policy, which it adds to the config.
func (l *Load) AddGuard(policy config.Policy) (*core.Guard, error) {
	p, err := l.generation.Add(policy)
	if err != nil {
		return nil, err
	}
	return (*core.Guard)(selector.Fixed(l.node.engine, p)), nil
}

// Replace puts cfg in force and then releases old, which may be nil. On an error nothing changes.
func (n *Node) Replace(old *Load, cfg *config.Config) (*Load, error) {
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

// Start puts the load in force, or fails and changes nothing. Listeners that
// another started load has too go on with their connections.
func (l *Load) Start() error {
	n := l.node
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.closed || l.released || slices.Contains(n.loads, l) {
		return errors.New("this configuration was already started or stopped")
	}
	sockets, err := n.bind(l.places)
	if err != nil {
		return err
	}
	n.loads = append(n.loads, l)
	l.generation.Commit()
	n.settle() // before any socket is served, so that the first call meets the stored bans
	for p, socket := range sockets {
		n.endpoints[p] = n.serve(p, socket, l)
	}
	n.reconcileEndpoints()
	return nil
}

// Release ends the load, started or not. If it was in force, the one before it
// is again. With no load left, the node rests until another starts.
func (l *Load) Release() {
	n := l.node
	n.mu.Lock()
	defer n.mu.Unlock()
	if i := slices.Index(n.loads, l); i >= 0 {
		n.loads = slices.Delete(n.loads, i, i+1)
		n.reconcileEndpoints()
		n.settle()
	}
	l.release()
}

func (l *Load) release() {
	if !l.released {
		l.released = true
		l.generation.Release()
	}
}

// settle makes the changes that cannot be undone, unless a reload is still undecided.
func (n *Node) settle() {
	switch len(n.loads) {
	case 0:
		n.useFleet(fleetSettings{})
		n.stopWorkers()
		n.useStateDir("")
	case 1:
		l := n.loads[0]
		if n.workers == nil && l.stateDir == "" {
			n.journal.log.Error("bans are in force but are not being saved", zap.Error(errNoStateDir))
		}
		n.useStateDir(l.stateDir)
		n.secret.use(l.secret)
		n.useFleet(l.fleet)
		n.startWorkers()
		n.warnOfBlindCPU(l.generation)
	}
}

func (n *Node) useStateDir(dir string) {
	if dir == n.stateDir {
		return
	}
	n.stateDir = dir
	if old := n.store.Swap(nil); old != nil {
		old.Close()
	}
	if dir != "" {
		// Its first Sync copies the engine's records, and so covers bans issued meanwhile.
		store, stored := statefile.Open(dir, n.engine, n.journal.sampled)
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
	var o cluster.Options
	if s.sharesSecret {
		o = cluster.Options{Secret: n.secret.current(), OnSecret: n.secret.adopt}
	}
	c, err := cluster.Start(n.engine, s.redis, n.journal.sampled, o)
	if err != nil {
		n.fleet = fleetSettings{}
		n.journal.log.Error("limits are local, since Redis cannot be used", zap.Error(err))
		return
	}
	n.cluster.Store(c)
}
