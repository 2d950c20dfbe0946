// Package protect keeps an origin up with no number set. It learns the origin's
// times and traffic in peace, and limits nothing while traffic is as usual. In a
// surge it limits the requests under way to what the origin answers in time, and
// gives the free places by rank. docs/protect.md tells the same to operators.
//
// It knows nothing of HTTP but statuses. Moments are Unix nanoseconds, and costs
// are seconds of the origin's time.
package protect

import (
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ccguard/ccguard/internal/defences/known"
)

// Settings are what a policy says.
type Settings struct {
	// Reserves are shares of the origin, from 0 to 1.
	Reserves []float64
	// MaxConcurrency, unless 0, bounds the requests under way for all ranks, also in peace.
	MaxConcurrency int
	// Queue is the longest that a request waits.
	Queue time.Duration
	// Shadow gives the same outcomes, but takes every request to go on at once.
	Shadow bool
}

// Origin guards one origin. It is safe for concurrent use, and runs a timer only
// while requests wait.
type Origin struct {
	now     func() int64
	clients *known.Table
	// instance tells this Origin's receipts from those of other nodes and processes.
	instance  uint32
	mayRefuse atomic.Bool

	mu       sync.Mutex // guards what follows, and every Lease
	settings Settings
	profile  profile
	surge    surge
	limit    limit
	places   places
	queue    queue
	reports  reports
	// allowances bound the usual requests that pass the limit, and reserves the reserved ones.
	allowances [groups]allowance
	modest     allowance
	reserves   []allowance
	burst      burst
	grace      allowance
	period     period
	nextTick   int64
	timer      *time.Timer
	drained    bool
	counts     [Ranks]RankCounts
}

// New returns an Origin that knows nothing yet.
func New(s Settings, clients *known.Table, now func() int64) *Origin {
	o := &Origin{now: now, clients: clients, instance: rand.Uint32()}
	o.profile.classes, o.profile.unreported = map[uint64]*class{}, newUnreported()
	o.surge.stretch = 1
	o.Configure(s)
	return o
}

// Configure changes the settings, and keeps all that was learnt.
func (o *Origin) Configure(s Settings) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.settings = s
	o.setLimiting(o.surge.limiting)
	if len(o.reserves) != len(s.Reserves) {
		o.reserves = make([]allowance, len(s.Reserves))
	}
}

// tickEvery is how closely lateness and the end of places are watched.
const tickEvery = 10 * time.Millisecond

// advance does what has fallen due. The lock is held.
func (o *Origin) advance(now int64) {
	if now < o.nextTick && now > o.nextTick-int64(time.Second) {
		return
	}
	o.nextTick = now + int64(tickEvery)
	o.watchPlaces(now)
	o.steer(now)
	if length := secondsBetween(o.period.began, now); length >= periodLength {
		o.endPeriod(now, length)
	}
	o.dispatch(now)
}

// keepTicking has time pass for as long as requests wait. The lock is held.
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

// Drain ends every wait, now and from now on, so that a shutdown need not wait for
// any. The limit stays: a queue that was let go at once would bury the origin.
func (o *Origin) Drain() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.drained = true
	o.trimQueue(o.now())
}
