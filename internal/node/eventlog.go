package node

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"golang.org/x/time/rate"

	"github.com/ccguard/ccguard/internal/engine"
)

const (
	// maxQueued bounds the events that wait for a slow log. It is more than banBurst.
	maxQueued = 16384
	// Every ban has its line, until a flood earns bans by the ten thousand. From
	// then on banLines a second are written, and a count of the others.
	banBurst = 10000
	banLines = 10
	// Shadow bans have a rate of their own, so that they crowd out no real one.
	shadowBurst = 1000
	shadowLines = 1
	// How many lines with the same message are written in a minute.
	refusalLines = 10
	otherLines   = 60
	// omissionsEvery is how often the number of omitted lines is logged.
	omissionsEvery = 10 * time.Second
)

// eventLog turns the engine's events into log lines, off the request path and
// at a rate that no flood can raise past a bound.
type eventLog struct {
	// log is for what only an operator can cause, and sampled for what traffic can.
	log, sampled, refusals *zap.Logger
	bans, shadowBans       *rate.Limiter
	now                    func() time.Time
	onBan                  func(engine.Ban)
	unlogged               atomic.Uint64
	reported               uint64 // the part of unlogged that run has written a count of
	wake                   chan struct{}

	mu    sync.Mutex
	queue []entry
}

type entry struct {
	engine.Event
	at time.Time
}

func newEventLog(log *zap.Logger, now func() time.Time, onBan func(engine.Ban)) *eventLog {
	sample := func(lines int) *zap.Logger {
		return log.WithOptions(zap.WrapCore(func(core zapcore.Core) zapcore.Core {
			return zapcore.NewSamplerWithOptions(core, time.Minute, lines, 0)
		}))
	}
	return &eventLog{
		log: log, sampled: sample(otherLines), refusals: sample(refusalLines),
		bans: rate.NewLimiter(banLines, banBurst), shadowBans: rate.NewLimiter(shadowLines, shadowBurst),
		now: now, onBan: onBan, wake: make(chan struct{}, 1),
	}
}

// note queues an event, or counts it if the queue is full.
func (l *eventLog) note(ev engine.Event) {
	if ev.Kind == engine.EventBanned && ev.Remote {
		return // it was logged where and when it was issued
	}
	at := l.now()
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.queue) >= maxQueued {
		l.unlogged.Add(1)
		return
	}
	l.queue = append(l.queue, entry{ev, at})
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

// run writes events until ctx ends, and then those that are left.
func (l *eventLog) run(ctx context.Context) {
	for ticks, last := time.Tick(omissionsEvery), false; !last; {
		select {
		case <-l.wake:
			l.flush()
			continue
		case <-ticks:
		case <-ctx.Done():
			last = true
			l.flush()
		}
		if total := l.unlogged.Load(); total > l.reported {
			l.log.Warn("too many events to log; `bans` lists every ban", zap.Uint64("omitted", total-l.reported))
			l.reported = total
		}
	}
}

func (l *eventLog) flush() {
	l.mu.Lock()
	entries := l.queue
	l.queue = nil
	l.mu.Unlock()
	for i := range entries {
		l.write(&entries[i])
	}
}

func (l *eventLog) write(e *entry) {
	policy, rule := zap.String("policy", e.Policy), zap.String("rule", e.Rule)
	switch e.Kind {
	case engine.EventRefused:
		l.refusals.Info(either(e.Shadow, "would refuse", "refused"),
			zap.Stringer("client", e.Client), policy, rule, zap.Stringer("verdict", e.Verdict))
	case engine.EventBanned:
		l.writeBan(e)
	case engine.EventUnbanned:
		l.log.Info("unbanned", zap.Stringer("key", e.Key), policy, zap.Int("lifted", len(e.Lifted)), zap.Bool("remote", e.Remote))
	case engine.EventAttack:
		if e.On {
			l.sampled.Warn("attack started", policy, zap.String("signal", e.Signal))
		} else {
			l.sampled.Info("attack ended", policy)
		}
	case engine.EventMode:
		l.sampled.Info("attack mode set", policy, zap.Stringer("mode", e.Mode), zap.Bool("remote", e.Remote))
	case engine.EventSaturated:
		if e.On {
			l.sampled.Warn("sketch saturated", policy, rule)
		} else {
			l.sampled.Info("sketch recovered", policy, rule)
		}
	case engine.EventGeo:
		if e.Err != nil {
			l.sampled.Error("geo_db not reloaded", zap.Error(e.Err))
		} else {
			l.sampled.Info("geo_db reloaded")
		}
	case engine.EventReportsMissing:
		if e.On {
			l.sampled.Warn("the proxy reports no responses to this node, so protect cannot see congestion", policy)
		} else {
			l.sampled.Info("the proxy reports responses again", policy)
		}
	case engine.EventUnreported:
		l.sampled.Warn("this needs responses, which the proxy does not report, so it does nothing for that proxy's requests", policy, rule)
	case engine.EventLeasesUnreported:
		if e.On {
			l.sampled.Warn("the proxy does not report responses to the node that admitted them, so concurrency limits nothing", policy)
		} else {
			l.sampled.Info("the proxy reports responses, so concurrency limits again", policy)
		}
	case engine.EventUntrustedProxy:
		l.sampled.Warn("a proxy is not trusted", policy, zap.Error(e.Err))
	case engine.EventMalformedHeader:
		l.sampled.Warn("client_ip_header is malformed, so these clients count as their proxy", policy, zap.Error(e.Err))
	case engine.EventList:
		if e.Err != nil {
			l.sampled.Error("list not reloaded", zap.String("list", e.List), zap.Error(e.Err))
		} else {
			l.sampled.Info("list reloaded", zap.String("list", e.List))
		}
	}
}

// writeBan's message and first field are what fail2ban filters match.
func (l *eventLog) writeBan(e *entry) {
	b, limiter := e.Ban, l.bans
	if e.Shadow {
		limiter = l.shadowBans
	}
	if manual := b.Rule == ""; manual || limiter.AllowN(e.at, 1) {
		l.log.Warn(either(e.Shadow, "would ban", "banned"),
			zap.String("client", either(b.Client.IsValid() && !manual, b.Client.String(), b.Key.String())),
			zap.Stringer("key", b.Key), zap.String("policy", b.Policy), zap.String("rule", b.Rule),
			zap.Stringer("duration", b.Until.Sub(e.at).Round(time.Second)),
			zap.String("until", b.Until.UTC().Format(time.RFC3339)), zap.Int("repeat", b.Level))
	} else {
		l.unlogged.Add(1)
	}
	if l.onBan != nil && !e.Shadow {
		l.onBan(b)
	}
}

func either(condition bool, yes, no string) string {
	if condition {
		return yes
	}
	return no
}
