package cluster

import (
	"context"
	"sync"
	"time"

	"github.com/redis/rueidis"

	"github.com/ccguard/ccguard/internal/limits/algo"
)

const (
	// syncEvery is the longest that a count waits to be sent. The overshoot of
	// `sync async` is proportional to it.
	syncEvery = 50 * time.Millisecond
	// pollEvery is the longest that news of a ban waits to be fetched.
	pollEvery = 250 * time.Millisecond
)

// A session lasts from connecting to the first failure or, on a Cluster, until
// every master has failed. A call that failed may
// have run, so its counts are never sent again: they go with the session, and
// with them all that would be stale by the next one. Only quotas are written back.
type session struct {
	*Cluster
	ctx       context.Context
	cancel    context.CancelFunc
	failure   sync.Once
	client    rueidis.Client
	clustered bool
	masters   masters

	queue    chan *call
	workers  sync.WaitGroup
	rechecks rechecks
	late     lateness
	idle     chan struct{}      // receiving from it has serve do another round
	watches  map[subject]*watch // only serve's goroutine uses it
}

func (c *Cluster) newSession(life context.Context) *session {
	s := &session{Cluster: c, watches: map[subject]*watch{}, idle: make(chan struct{})}
	s.ctx, s.cancel = context.WithCancel(life)
	return s
}

// start connects, learns the time, and proves that Redis would take counts in time.
func (s *session) start(members []string) error {
	if err := s.connect(members); err != nil {
		return err
	}
	s.events.rejoin()
	if s.clustered {
		return s.joinCluster()
	}
	if err := s.exchange(); err != nil {
		return err
	}
	return s.probe(s.events.keys[0], s.options.ConnWriteTimeout)
}

// serve does the background work until the session fails or the Cluster is closed.
func (s *session) serve() {
	if s.strict {
		s.queue = make(chan *call, queueLength)
		for range senders {
			s.workers.Go(s.send)
		}
	}
	if s.clustered {
		s.workers.Go(s.tendMasters)
	}
	s.catchUp()
	s.masters.mu.Lock()
	s.breaker.session.Store(s)
	s.reportMasters()
	s.masters.mu.Unlock()
	ticker := time.NewTicker(syncEvery)
	defer ticker.Stop()
	var polled, ripened time.Time
	answering := true // of the event log
	for s.ctx.Err() == nil {
		closing := s.closing.Err() != nil
		if answering && s.events.busy() || time.Since(polled) >= pollEvery-syncEvery/2 {
			polled, answering = time.Now(), s.shareEvents()
		}
		if time.Since(ripened) >= pollEvery {
			ripened = time.Now()
			s.quotas.ripen()
		}
		s.recheck()
		upgrading, quotas := s.migrate(), s.writeQuotas()
		leases, counts, clients := s.renewLeases(), s.reconcile(), s.shareKnown(closing)
		if s.shareOrigins(closing); upgrading || quotas || leases || counts || clients || answering && s.events.busy() {
			continue
		}
		if closing {
			return
		}
		select {
		case <-ticker.C:
		case <-s.wake:
		case s.idle <- struct{}{}:
		case <-s.closing.Done():
		case <-s.ctx.Done():
		}
	}
}

// catchUp lets the first requests meet whole counts in Redis, unless that takes long.
func (s *session) catchUp() {
	s.quotas.markAll()
	for began := time.Now(); time.Since(began) < backgroundTimeout && s.ctx.Err() == nil; {
		if reading := !s.events.current && s.shareEvents(); !reading && !s.migrate() && !s.writeQuotas() {
			return
		}
	}
}

// fail opens the breaker and ends the session's calls.
func (s *session) fail(err error) {
	s.failure.Do(func() {
		if s.closing.Err() == nil {
			s.breaker.open(err)
		}
		s.cancel()
	})
}

func (s *session) end() {
	s.breaker.session.Store(nil)
	s.cancel()
	s.workers.Wait()
	if s.client != nil {
		s.client.Close()
	}
	s.absorb()
	for _, w := range s.watches {
		s.unsent(w.subject, algo.Total(w.unsent))
	}
}

// do sends commands side by side, and waits for a bounded time.
func (s *session) do(commands []rueidis.Completed, timeout time.Duration) []rueidis.RedisResult {
	ctx, cancel := context.WithTimeout(s.ctx, timeout)
	defer cancel()
	return s.client.DoMulti(ctx, commands...)
}

// run invokes a script several times in one round trip, or two if a server has lost it.
func (s *session) run(lua script, timeout time.Duration, invocations ...invocation) []rueidis.RedisResult {
	s.calls.Add(uint64(len(invocations)))
	commands := make([]rueidis.Completed, len(invocations))
	for i, in := range invocations {
		commands[i] = s.client.B().Evalsha().Sha1(lua.sha).Numkeys(int64(len(in.keys))).Key(in.keys...).Arg(in.args...).Build()
	}
	results := s.do(commands, timeout)
	var missed []int
	var again []rueidis.Completed
	for i, in := range invocations {
		if refusal, ok := rueidis.IsRedisErr(results[i].Error()); ok && refusal.IsNoScript() {
			missed = append(missed, i)
			again = append(again, s.client.B().Eval().Script(lua.source).Numkeys(int64(len(in.keys))).Key(in.keys...).Arg(in.args...).Build())
		}
	}
	if len(again) > 0 {
		for i, result := range s.do(again, timeout) {
			results[missed[i]] = result
		}
	}
	return results
}

// setClock takes in a reading of Redis's clock that was made between two of the
// engine's. The offset stays as long as the reading allows it, so that a slow
// answer does not disturb it.
func (s *session) setClock(redis, before, after time.Time) {
	const tolerance = time.Millisecond
	least, most := redis.Sub(after), redis.Sub(before)
	if offset := s.clockOffset(); offset < least-tolerance || offset > most+tolerance {
		s.offset.Store(int64(least + (most-least)/2))
		if (s.clockOffset() - offset).Abs() > backgroundTimeout { // a wrong clock makes keys expire
			s.quotas.markAll()
		}
	}
	s.followClock()
}

// followClock brings up to date what goes by Redis's time.
func (s *session) followClock() {
	s.keys.advance(s.now(), s.ceiling())
	s.engine.FollowFleetClock(s.clockOffset())
}
