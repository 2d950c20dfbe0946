// Package cluster makes the engines of many nodes act as one, through Redis. It
// shares counts, either by deciding in Redis (strict.go) or by reconciling with
// it in the background (async.go), and it passes on bans (events.go) and
// known clients (known.go). A request never calls the Redis client itself, so nothing there can hold it past the timeout.
//
// Each key starts with "<prefix>:<format>:", and each expires:
//
//	{<key>}:<rule id>                    a client's count: a string, or a sorted set for a log or leases
//	{ledger}:entries, :order, :expiry    bans, unbans and attack modes (events.lua)
//	{ledger}:meta                        the sealed secrets, and the position of the last entry
//	{ledger}:asks                        nodes that wait for the digest key (handover.go)
//	{known}:standings, :changes          known clients (known.go)
//	{attack:<policy>}:nodes, :untold     who sees an incident, and whether its end is yet to be posted (attack.go)
//	{origins:<policy>}                   what protect has learnt (origins.go)
//	{reports:<policy>}                   that some node gets reports on leases (leases_reports.go)
//
// <key> is an address, a network, "global" or an encrypted digest. <policy> is a digest of its name.
package cluster

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/redis/rueidis"
	"go.uber.org/zap"

	"github.com/ccguard/ccguard/internal/defences/known"
	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/requests/key"
)

const (
	// format is part of every key's name. Nodes of different formats share nothing.
	format = "1"
	// backgroundTimeout is how long a call that no request waits for may take.
	backgroundTimeout = time.Second
	// closeTimeout is how long Close tries to send what is still unsent.
	closeTimeout = 250 * time.Millisecond
)

// Options connect a Cluster to the rest of its node. Each may be nil.
type Options struct {
	// Secret is this node's generated one. The first that reaches Redis is the fleet's.
	// It and OnSecret are nil if a secret is configured.
	Secret []byte
	// OnSecret receives the fleet's, whenever that is news.
	OnSecret func([]byte)
	// Configured returns the `secret`, or "".
	Configured func() string
	// OnReputation hears of the known clients that were news to the engine.
	OnReputation func(known.Reputation)
}

// Cluster is one node's membership of a fleet. It implements engine.Fleet.
type Cluster struct {
	engine  *engine.Engine
	options rueidis.ClientOption
	scripts scripts
	log     *zap.Logger
	prefix  string // starts the name of every key
	timeout time.Duration
	strict  bool
	rejects bool

	onReputation func(known.Reputation)

	breaker  breaker
	keys     keyLimit
	pending  pendingCounts
	quotas   writeBack
	handover handover
	upgrade  upgrade
	leases   leases
	events   *eventLog
	known    knownClients
	origins  sharedOrigins
	// offset is how far Redis's clock is ahead of the engine's.
	offset                  atomic.Int64
	calls, unshared, losses atomic.Uint64

	wake    chan struct{}
	closing context.Context
	close   context.CancelFunc
	abort   context.CancelFunc // ends the session at once
	closed  chan struct{}
}

// Start attaches e to the fleet behind cfg. It does not wait for Redis.
func Start(e *engine.Engine, cfg config.Redis, log *zap.Logger, o Options) (*Cluster, error) {
	return start(e, cfg, log, o, newScripts())
}

func start(e *engine.Engine, cfg config.Redis, log *zap.Logger, o Options, lua scripts) (*Cluster, error) {
	cfg = cfg.WithDefaults()
	options, err := clientOptions(cfg)
	if err != nil {
		return nil, err
	}
	c := &Cluster{
		engine: e, options: options, scripts: lua, log: log, prefix: cfg.Prefix + ":" + format + ":", timeout: time.Duration(cfg.Timeout),
		strict: cfg.Sync == config.SyncStrict, rejects: cfg.OnError == config.OnErrorReject,
		breaker: breaker{log: log.With(zap.String("on_error", cfg.OnError)), since: time.Now()}, keys: keyLimit{log: log, changes: map[int64]int{}},
		wake: make(chan struct{}, 1), closed: make(chan struct{}),
	}
	c.events = newEventLog(e, c.prefix, o)
	c.origins.began = time.Now()
	c.known.keys, c.onReputation = []string{c.prefix + "{known}:standings", c.prefix + "{known}:changes"}, o.OnReputation
	c.keys.advance(0, c.ceiling())
	c.closing, c.close = context.WithCancel(context.Background())
	var life context.Context
	life, c.abort = context.WithCancel(context.Background())
	e.SetFleet(c)
	go c.keepConnected(life)
	return c, nil
}

// Close detaches the engine, briefly tries to send what is unsent, and disconnects.
func (c *Cluster) Close() {
	if c.closing.Err() == nil {
		c.engine.SetFleet(nil)
	}
	c.close()
	if c.breaker.session.Load() != nil {
		select {
		case <-c.closed:
		case <-time.After(closeTimeout):
		}
	}
	c.abort()
	<-c.closed
}

// Publish passes a ban, an unban or an attack mode on to the other nodes, and
// ignores other events. It does not block.
func (c *Cluster) Publish(event engine.Event) {
	if c.events.post(event) {
		c.wakeUp()
	}
}

func (c *Cluster) wakeUp() {
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

// Strict implements engine.Fleet.
func (c *Cluster) Strict() bool { return c.strict }

// Up implements engine.Fleet. Only Take can refuse for one master alone.
func (c *Cluster) Up() bool {
	s := c.breaker.session.Load()
	return !c.rejects || s != nil && (c.strict || s.masters.down.Load() == 0)
}

// Counted implements engine.Fleet.
func (c *Cluster) Counted(counter *engine.Counter, k key.Key, hash uint64, now int64, n int) {
	if c.breaker.session.Load() == nil || !c.pending.add(subject{counter, k}, hash^counter.Salt(), now, n) {
		c.unsent(subject{counter, k}, n)
	} else if c.strict {
		c.wakeUp()
	}
}

// unsent gives up on some counts, unless they are a quota's, which are written back.
func (c *Cluster) unsent(of subject, n int) {
	if of.counter.Periodic == nil {
		c.unshared.Add(uint64(n))
	} else if n > 0 {
		c.quotas.mark(of)
	}
}

func (c *Cluster) clockOffset() time.Duration { return time.Duration(c.offset.Load()) }

// now returns Redis's time in Unix microseconds.
func (c *Cluster) now() int64 { return c.engine.Now().Add(c.clockOffset()).UnixMicro() }

// Health is a Cluster's state at one moment.
type Health struct {
	// Up means that the breaker is closed, and Since when that last changed.
	Up    bool
	Since time.Time
	// Error is why the breaker is open. It holds nothing of the URL.
	Error string
	Sync  string
	// Trips counts openings of the breaker, Calls the scripts that were sent, and
	// Unshared the counts that Redis may never have got.
	Trips, Calls, Unshared uint64
	// Losses counts the times that Redis was found to have lost bans.
	Losses uint64
	// Keys is how many keys this node keeps alive in Redis. At MaxKeys it creates no more.
	Keys, MaxKeys int
}

// Health reports on the connection.
func (c *Cluster) Health() Health {
	h := Health{Sync: config.SyncAsync, Calls: c.calls.Load(), Unshared: c.unshared.Load(), Losses: c.losses.Load()}
	if c.strict {
		h.Sync = config.SyncStrict
	}
	c.breaker.read(&h)
	h.Keys, h.MaxKeys = c.keys.usage()
	return h
}
