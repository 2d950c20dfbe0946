package cluster

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/limits/algo"
)

const (
	// senders is the number of batches in flight. With more, a request waits less
	// for its turn on a slow network; with fewer, batches are larger and cheaper.
	senders = 2
	// batchCalls is the most requests that share a round trip.
	batchCalls = 256
	// queueLength is more than Redis could answer within a usual timeout.
	queueLength = 8192
	// Redis is down once leastLate requests in a row, over longestLate or more, have had no answer in
	// time. A shorter stall is as likely this machine's, and its counts arrive all the same.
	leastLate, longestLate = 3, 500 * time.Millisecond
)

// A call is a request's question to Redis. It has its own copy of the charges,
// because the request may stop waiting.
type call struct {
	charges []engine.Charge
	refund  bool
	done    chan bool // receives whether Redis answered
	timer   *time.Timer
	// abandoned means that the request has stopped waiting.
	abandoned atomic.Bool
}

// lateness is the requests that have had no answer in time, since the last that had.
type lateness struct {
	count atomic.Int32
	since atomic.Pointer[time.Time]
}

func (l *lateness) end() {
	if l.count.Load() != 0 {
		l.count.Store(0)
		l.since.Store(nil)
	}
}

// add reports whether they make an outage.
func (l *lateness) add() bool {
	l.since.CompareAndSwap(nil, new(time.Now()))
	since := l.since.Load()
	return l.count.Add(1) >= leastLate && since != nil && time.Since(*since) >= longestLate
}

var errOverrun = errors.New("too many requests are waiting for an answer")

var calls = sync.Pool{New: func() any { return &call{done: make(chan bool, 1), timer: time.NewTimer(0)} }}

// Take implements engine.Fleet.
func (c *Cluster) Take(charges []engine.Charge) engine.Outcome {
	switch {
	case c.ask(charges, false):
		return engine.Decided
	case c.rejects:
		return engine.Refuse
	}
	if slices.ContainsFunc(charges, func(c engine.Charge) bool { return c.Counter.Periodic == nil }) {
		c.unshared.Add(1)
	}
	for _, charge := range charges {
		c.quotas.mark(subject{charge.Counter, charge.Key})
	}
	return engine.Unavailable
}

// Refund implements engine.Fleet.
func (c *Cluster) Refund(charges []engine.Charge) {
	if slices.ContainsFunc(charges, counted) {
		c.ask(charges, true)
	}
}

func counted(c engine.Charge) bool { return c.Mark != 0 }

func refuses(c engine.Charge) bool { return c.Role == engine.Enforce && c.Wait > 0 }

// ask hands charges to a sender, and waits no longer than the timeout.
func (c *Cluster) ask(charges []engine.Charge, refund bool) (answered bool) {
	s := c.breaker.session.Load()
	if s == nil || !s.reachesAll(charges) {
		return false
	}
	q, _ := calls.Get().(*call)
	q.charges, q.refund = append(q.charges[:0], charges...), refund
	select {
	case s.queue <- q:
	default:
		s.fail(errOverrun)
		return false
	}
	q.timer.Reset(c.timeout)
	select {
	case answered = <-q.done:
		q.timer.Stop()
	case <-q.timer.C:
		// On a busy machine the answer may have come in time, and this goroutine late.
		if len(q.done) == 0 {
			if q.abandoned.Store(true); s.late.add() {
				s.fail(context.DeadlineExceeded)
			}
			return false
		}
		answered = <-q.done
	}
	if answered {
		s.late.end()
		copy(charges, q.charges)
	}
	calls.Put(q)
	return answered
}

func (s *session) reachesAll(charges []engine.Charge) bool {
	return s.masters.down.Load() == 0 ||
		!slices.ContainsFunc(charges, func(c engine.Charge) bool { return !s.reaches(s.name(subject{c.Counter, c.Key})) })
}

// senderTimeout keeps a silent master from holding up the calls to the others for long.
func (s *session) senderTimeout() time.Duration {
	if s.clustered && s.strict {
		return s.timeout + longestLate/2
	}
	return s.options.ConnWriteTimeout
}

// send answers all the calls that have gathered in one round trip, over and over.
func (s *session) send() {
	var waiting []*call
	for {
		select {
		case q := <-s.queue:
			waiting = append(waiting[:0], q)
		case <-s.ctx.Done():
			if waiting = s.gather(waiting[:0]); len(waiting) == 0 {
				return
			}
		}
		waiting = s.gather(waiting)
		s.quotas.sending.RLock()
		failed := s.take(waiting)
		var refunds []*engine.Charge
		for _, q := range waiting {
			if !failed[q] && (q.refund || s.rejects && q.abandoned.Load() || slices.ContainsFunc(q.charges, refuses)) {
				refunds = s.withdraw(q, refunds)
			}
		}
		s.refund(refunds)
		s.quotas.sending.RUnlock()
		for _, q := range waiting {
			q.done <- !failed[q]
		}
	}
}

func (s *session) gather(waiting []*call) []*call {
	for len(waiting) < batchCalls {
		select {
		case q := <-s.queue:
			waiting = append(waiting, q)
		default:
			return waiting
		}
	}
	return waiting
}

// A callCharge is a charge with the call that it belongs to.
type callCharge struct {
	call   *call
	charge *engine.Charge
}

// take fills in the results of the calls' charges, and returns the calls that lack any.
func (s *session) take(waiting []*call) (failed map[*call]bool) {
	p := newPlan[callCharge](s)
	for _, q := range waiting {
		p.split()
		for i := 0; i < len(q.charges) && !q.refund; i++ {
			c := &q.charges[i]
			b, index := p.batchOf(subject{c.Counter, c.Key})
			first := len(b.items) == 0 || b.items[len(b.items)-1].call != q
			// The node has counted an abandoned request itself, and may have written it back already.
			looks := c.LookOnly || c.Counter.Periodic != nil && q.abandoned.Load()
			b.row = pack(b.row, bit(first), index, int64(c.Role), bit(looks), int64(c.Limit.Count), int64(c.Limit.Capacity), int64(c.Cost), int64(c.Lease))
			b.items = append(b.items, callCharge{q, c})
		}
	}
	p.execute(s.scripts.take, s.senderTimeout())
	failed = map[*call]bool{}
	for _, b := range p.batches {
		for i, item := range b.items {
			if len(b.reply) != 4*len(b.items) {
				failed[item.call] = true
				continue
			}
			c, r := item.charge, b.reply[4*i:]
			c.Wait, c.Used, c.Reset, c.Mark = time.Duration(r[0])*time.Microsecond, int(r[1]), time.Duration(r[2])*time.Microsecond, r[3]
		}
	}
	return failed
}

// withdraw appends the charges of a refused request that were counted all the
// same: in another Cluster slot, or before a local rule refused.
func (s *session) withdraw(q *call, refunds []*engine.Charge) []*engine.Charge {
	spans := s.clustered && slices.ContainsFunc(q.charges, func(c engine.Charge) bool { return c.Key != q.charges[0].Key })
	for i := range q.charges {
		if c := &q.charges[i]; counted(*c) {
			refunds = append(refunds, c)
		} else if spans && c.Wait > syncEvery && c.Counter.Leasing == nil {
			s.rechecks.add(*c)
		}
	}
	return refunds
}

func (s *session) refund(charges []*engine.Charge) {
	if len(charges) == 0 {
		return
	}
	p := newPlan[struct{}](s)
	for _, c := range charges {
		b, index := p.batchOf(subject{c.Counter, c.Key})
		b.row = packMerge(b.row, index, c, c.Mark, []algo.Mark{{At: c.Mark, N: -c.Cost}})
		c.Used, c.Mark = c.Used-c.Cost, 0
	}
	p.execute(s.scripts.merge, s.senderTimeout())
}
