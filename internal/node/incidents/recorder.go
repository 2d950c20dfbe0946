package incidents

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/node/metrics"
)

// Kept is how many incidents are remembered, beside any older ones that are still running.
const Kept = 100

// Recorder has an engine's incidents. It is safe for concurrent use, and requests never wait for it.
type Recorder struct {
	engine   *engine.Engine
	log      *zap.Logger
	announce func(Incident)

	mu         sync.Mutex
	generation *engine.Generation // whose policies are watched
	watches    []*watch
	incidents  []*Incident // oldest first
	// unsaved has the IDs whose files are out of date, or should go.
	unsaved map[string]bool
	// news is what announce has yet to hear.
	news []Incident

	disk    sync.Mutex // taken before mu; guards what follows
	dir     string
	failing bool
}

// NewRecorder returns one whose Observe calls announce when an incident starts, and when it is over.
func NewRecorder(e *engine.Engine, log *zap.Logger, announce func(Incident)) *Recorder {
	return &Recorder{engine: e, log: log, announce: announce, unsaved: map[string]bool{}}
}

// Observe looks at every policy. Call it several times a second, from one goroutine.
func (r *Recorder) Observe() {
	r.mu.Lock()
	now := r.engine.Now()
	if g := r.engine.Current(); g != r.generation {
		r.generation = g
		r.watchPolicies(now)
	}
	for _, w := range r.watches {
		r.follow(w, now)
	}
	news := r.news
	r.news = nil
	r.mu.Unlock()
	for _, i := range news {
		r.announce(i)
	}
}

func (r *Recorder) watchPolicies(now time.Time) {
	before := map[string]*watch{}
	for _, w := range r.watches {
		before[w.policy.Name] = w
	}
	r.watches = nil
	for _, p := range metrics.Policies(r.engine) {
		w := before[p.Name]
		if delete(before, p.Name); w == nil {
			w = &watch{evidence: newEvidence(), batchStart: now}
		}
		if w.policy, r.watches = p, append(r.watches, w); !w.sampling {
			w.takeSample() // which starts the sampling
		}
	}
	for _, gone := range before {
		if gone.incident != nil {
			r.end(gone, now)
		}
	}
}

func (r *Recorder) follow(w *watch, now time.Time) {
	attacked := w.underAttack()
	if w.rest(now, w.incident == nil && !attacked && w.policy.Members[0].Idle(now)) {
		return
	}
	due := now.Sub(w.batchStart).Abs() >= time.Second
	switch {
	case w.incident == nil && attacked:
		r.begin(w, now)
	case w.incident == nil && due:
		p := w.read().Protect
		w.endBatch(now, p != nil && p.Limiting)
	case w.incident == nil:
	case !attacked:
		r.end(w, now)
	default:
		if r.update(w); due {
			w.endBatch(now, true)
		}
		if due && !now.Before(w.reviewDue) {
			w.review(now)
			r.unsaved[w.incident.ID] = true
		}
	}
}

func (r *Recorder) wallNow() time.Time { return r.engine.WallNow().UTC().Truncate(time.Millisecond) }

func (r *Recorder) update(w *watch) metrics.Reading {
	if w.incident.End = r.wallNow(); w.incident.End.Before(w.incident.Start) { // the clock was corrected
		w.incident.End = w.incident.Start
	}
	return w.read()
}

// begin counts from the last reading in peace, so that the requests that started the state are included.
func (r *Recorder) begin(w *watch, now time.Time) {
	i := &Incident{Policy: w.policy.Name, State: Running, Start: r.wallNow(), Usual: math.Round(10*w.usual()) / 10}
	stamp := i.Start.Format("20060102-150405")
	i.ID = stamp
	for n := 2; r.find(i.ID) != nil; n++ {
		i.ID = fmt.Sprintf("%s-%d", stamp, n)
	}
	i.NoRule = "the attack has only just begun"
	w.incident, w.reviewDue = i, now
	i.Signal = cmp.Or(r.update(w).Signal, forced)
	r.incidents = append(r.incidents, i)
	r.report(i)
}

func (r *Recorder) end(w *watch, now time.Time) {
	r.update(w)
	w.endBatch(now, true)
	w.review(now)
	w.forgetAttack()
	w.incident.State = Ended
	r.report(w.incident)
	w.incident = nil
}

// report has a change of state saved and announced.
func (r *Recorder) report(i *Incident) {
	r.unsaved[i.ID], r.news = true, append(r.news, *i)
	r.trim()
}

func (r *Recorder) trim() {
	for n := len(r.incidents) - Kept - 1; n >= 0; n-- {
		if i := r.incidents[n]; i.State != Running {
			r.unsaved[i.ID], r.incidents = true, slices.Delete(r.incidents, n, n+1)
		}
	}
}

func (r *Recorder) find(id string) *Incident {
	if n := slices.IndexFunc(r.incidents, func(i *Incident) bool { return i.ID == id }); n >= 0 {
		return r.incidents[n]
	}
	return nil
}

// List returns the incidents, the newest first.
func (r *Recorder) List() []Incident {
	r.mu.Lock()
	defer r.mu.Unlock()
	list := make([]Incident, 0, len(r.incidents))
	for _, i := range slices.Backward(r.incidents) {
		list = append(list, *i)
	}
	return list
}
