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
	"github.com/ccguard/ccguard/internal/stats/health"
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
			r.update(gone)
			r.end(gone, now)
		}
	}
}

const (
	// Trouble is an incident once it has lasted long enough to tell its kind. Users'
	// suffering must outlast the verdict's window, so that one bad moment is none.
	confirmAfter, confirmSufferingAfter = 3 * time.Second, 7 * time.Second
	// An incident outlasts its trouble by leastLinger, or by twice the longest pause after which trouble has
	// come back, up to mostLinger. So scrapers that come and go are one incident.
	leastLinger, mostLinger = 30 * time.Second, time.Hour
	// An origin that goes down after an incident has run for newsAfter starts another, which is announced.
	newsAfter = 5 * time.Minute
)

func (r *Recorder) follow(w *watch, now time.Time) {
	attacked := w.underAttack()
	// Requests that hang are trouble that no new request announces.
	if w.rest(now, w.incident == nil && !attacked && w.policy.Members[0].Idle(now) && !w.policy.Members[0].AwaitsOrigin()) {
		return
	}
	due := now.Sub(w.batchStart).Abs() >= time.Second
	if w.incident == nil {
		if due && !attacked {
			w.verdict = w.policy.Account().Health
		}
		if !attacked && (!due || !w.verdict.State.Troubled()) {
			if due {
				p := w.read().Protect
				// Some origins are a little congested all day, which is then their ordinary.
				w.endBatch(now, p != nil && p.Limiting && w.usualLoad.seconds > 0 && w.batchLoad.requests > surgeFactor*w.usual())
			}
			return
		}
		r.begin(w, now)
	}
	wasDown := w.incident.Worst.State == health.Down
	reading := r.update(w)
	troubled := w.verdict.State.Troubled()
	if troubled {
		w.noteTrouble(now)
	}
	active := attacked || troubled
	if w.signalled = w.signalled || attacked; w.record == nil && attacked {
		w.incident.Signal = cmp.Or(reading.Signal, forced)
	}
	if due {
		w.endBatch(now, active)
	}
	switch {
	case w.record == nil && !active:
		w.forgetIncident()
	case w.record == nil && w.confirmed(now):
		r.open(w, now)
	case w.record == nil:
	case !active && (w.troubledAt.Before(w.began) || now.Sub(w.troubledAt) >= w.linger), !wasDown && w.verdict.State == health.Down && now.Sub(w.began) > newsAfter:
		r.end(w, now)
	case active:
		if due && !now.Before(w.reviewDue) {
			w.review(now)
			r.unsaved[w.incident.ID] = true
		}
		*w.record = *w.incident
	}
}

func (w *watch) noteTrouble(now time.Time) {
	if pause := now.Sub(w.troubledAt); pause < mostLinger {
		w.linger = min(max(w.linger, 2*pause), mostLinger)
	} else {
		w.linger = 0
	}
	w.troubledAt, w.linger = now, max(w.linger, leastLinger)
}

// confirmed reports whether a draft is an incident. The operator's own signals need no time.
func (w *watch) confirmed(now time.Time) bool {
	switch lasted := now.Sub(w.began); {
	case w.incident.Signal != harm && w.incident.Signal != "overload":
		return true
	case w.verdict.State == health.Suffering && !w.signalled:
		return lasted >= confirmSufferingAfter
	default:
		return lasted >= confirmAfter
	}
}

func (w *watch) forgetIncident() {
	w.forgetAttack()
	w.incident, w.record, w.signalled, w.load = nil, nil, false, load{}
}

func (r *Recorder) wallNow() time.Time { return r.engine.WallNow().UTC().Truncate(time.Millisecond) }

func (r *Recorder) update(w *watch) metrics.Reading {
	if w.incident.End = r.wallNow(); w.incident.End.Before(w.incident.Start) { // the clock was corrected
		w.incident.End = w.incident.Start
	}
	return w.read()
}

// begin counts from the last healthy reading, so that the requests that started the trouble are included.
func (r *Recorder) begin(w *watch, now time.Time) {
	w.incident = &Incident{Policy: w.policy.Name, State: Running, Signal: harm, Start: r.wallNow(), Usual: math.Round(10*w.usual()) / 10}
	w.began = now
}

// open puts a draft on record.
func (r *Recorder) open(w *watch, now time.Time) {
	i := w.incident
	stamp := i.Start.Format("20060102-150405")
	i.ID = stamp
	for n := 2; r.find(i.ID) != nil; n++ {
		i.ID = fmt.Sprintf("%s-%d", stamp, n)
	}
	if w.load.seconds == 0 {
		w.endBatch(now, true)
	}
	i.Kind, i.NoRule, w.reviewDue = w.kind(), "it has only just begun", now
	i.FirstKind, w.record = i.Kind, new(Incident)
	*w.record = *i
	r.incidents = append(r.incidents, w.record)
	r.report(w.record)
}

// end leaves out the time for which the incident has only lingered.
func (r *Recorder) end(w *watch, now time.Time) {
	if w.record != nil {
		if !w.troubledAt.Before(w.began) {
			*w.incident = *w.record
		}
		w.endBatch(now, w.troubledAt.Before(w.began))
		w.review(now)
		w.incident.State = Ended
		*w.record = *w.incident
		r.report(w.record)
	}
	w.forgetIncident()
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
