// Package protect keeps origins up with no number set. It asks two questions, and
// keeps them apart: is the origin congested, and who goes first?
//
// A request belongs to a flow: the requests of one kind from one rank. The flows that
// fit a budget together are sparse, and go on at once. The rest are bulk, and share a
// limit on requests in flight. Congestion cuts the limit, and then the budget.
//
//	profile   what each kind of request costs, learnt from those that did not queue
//	flows     how much each flow asks for, and which are bulk
//	inflight  the requests at the origin
//	signal    whether the requests of several clients are late or fail
//	cores     whether long requests already slow the others down
//	limit     the control law
//	queue     the order of the bulk requests that wait
//	room      when those who were refused are to come back
//
// Each part owns its state and takes time as an argument. Origin connects them.
// Moments are Unix nanoseconds, a cost is seconds of the origin's time, and a load
// is cost a second, or busy workers.
package protect

import (
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ccguard/ccguard/internal/defences/known"
)

// Origin guards one backend. It is safe for concurrent use, and runs a timer only
// while requests wait.
type Origin struct {
	now     func() int64
	clients *known.Table
	// id tells this Origin's receipts from those of other nodes and processes.
	id        uint32
	name      uint32 // a digest, the same in every process
	mayRefuse atomic.Bool

	mu       sync.Mutex // guards what follows, and every Request
	settings Settings
	profile  profile
	flows    flows
	inflight inflight
	signal   signal
	cores    cores
	limit    limit
	queue    queue
	room     room
	backlog  backlog
	reports  reports
	reserves []reserve
	stats    stats
	// tickedAt is when advance last ran, and measuredAt when the flows were last summed.
	tickedAt, measuredAt int64
	// shortAt is when a request last had to compete for a place.
	shortAt int64
	timer   *time.Timer
	drained bool
}

func newOrigin(name uint32, s Settings, clients *known.Table, now func() int64) *Origin {
	o := &Origin{now: now, clients: clients, id: rand.Uint32(), name: name, limit: newLimit()}
	o.configure(s)
	return o
}

func (o *Origin) configure(s Settings) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.settings = s
	o.mayRefuse.Store(o.mayRefuse.Load() || s.MaxConcurrency > 0)
	if len(o.reserves) != len(s.Reserves) {
		o.reserves = make([]reserve, len(s.Reserves))
	}
}

const (
	// tickEvery is how closely requests in flight are watched, and measureEvery how often flows are summed.
	tickEvery, measureEvery = 10 * time.Millisecond, 50 * time.Millisecond
)

// advance does what has fallen due. The lock is held, here and in all that it calls.
func (o *Origin) advance(now int64) {
	if time.Duration(now-o.tickedAt).Abs() < tickEvery {
		return
	}
	if o.tickedAt = now; time.Duration(now-o.measuredAt).Abs() >= measureEvery {
		seconds := secondsBetween(o.measuredAt, now)
		c := conditions{budget: o.limit.budget, late: o.signal.late(now), congested: o.limit.congested, overloaded: o.limit.overloaded, strained: o.limit.strained, blind: o.reports.overdue}
		c.relearning = o.limit.tolerance >= riseFactor
		c.doubtPeak = c.late && (o.limit.value <= o.limit.least() || o.flows.sparse > o.flows.peak/2)
		if o.flows.measure(now, c); o.flows.uptime > 0 && !o.limit.overloaded {
			o.inflight.stalled.advance(seconds, o.flows.uptime, c)
		}
		long := max(o.limit.cost, o.queue.cost/float64(max(o.queue.length, 1))) > standingDelay
		o.cores.advance(o.flows.active, seconds, o.flows.uptime, !o.mayRefuse.Load(), long)
		o.profile.age(now)
		o.measuredAt = now
	}
	o.inflight.sweep(func(f *flight) { o.watch(f, now) })
	o.limit.update(now, sample{
		verdict: o.signal.verdict(now, o.inflight.working, o.hasRoom(now)), delay: o.inflight.delay, loads: o.flows.loads, age: o.flows.age,
		waiting: o.queue.length > 0, bulk: o.inflight.bulk.all, proven: o.backlog.proven,
		blind: o.reports.missing, keepsUp: o.backlog.keepsUp(now),
		saturated: o.cores.saturated,
	})
	o.mayRefuse.Store(o.flows.anyBulk || o.inflight.bulk.all >= leastSpare || o.limit.congested || secondsBetween(o.shortAt, now) < 1 || o.settings.MaxConcurrency > 0)
	o.dispatch(now)
}

// keepTicking has time pass for as long as requests wait.
func (o *Origin) keepTicking() {
	if o.timer != nil || o.queue.length == 0 {
		return
	}
	o.timer = time.AfterFunc(tickEvery, func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		o.timer = nil
		o.advance(o.now())
		o.keepTicking()
	})
}

func (o *Origin) drain() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.drained = true
	o.trimQueue(o.now())
}

func secondsBetween(from, to int64) float64 { return float64(max(to-from, 0)) / float64(time.Second) }

func after(now int64, seconds float64) int64 { return now + int64(seconds*float64(time.Second)) }

// fade returns what is left of 1 after a time, given the time constant.
func fade(seconds, constant float64) float64 {
	x := seconds / constant
	return 1 / (1 + x + x*x/2) // close to exp(-x), and cheaper
}
