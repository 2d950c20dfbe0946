package metrics

import (
	"slices"
	"sync"
	"time"

	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/stats/history"
)

// History is the last day of an engine's policies. It is safe for concurrent use.
type History struct {
	engine *engine.Engine
	began  int64

	mu       sync.Mutex
	readAt   int64
	all      history.Series
	policies map[string]*policyHistory
}

type policyHistory struct {
	history.Series
	// counts and afterOther are those of the last Reading.
	counts     history.Counts
	afterOther uint64
	idle       bool
}

// lastResponse is how long after its last request a policy is still read. A later response counts with the next request.
const lastResponse = time.Minute

// NewHistory returns a history that begins now.
func NewHistory(e *engine.Engine) *History {
	now := e.Now().UnixNano()
	return &History{engine: e, began: now, readAt: now}
}

// Keep reads the policies if a step has ended. Call it several times a second.
func (h *History) Keep() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if now, step := h.engine.Now().UnixNano(), int64(history.Hour.Step()); now/step > h.readAt/step {
		h.read(now)
	}
}

// read puts all that has happened since the last reading into that one's step.
func (h *History) read(now int64) {
	var all history.Counts
	var repeats uint64
	inForce := map[string]*policyHistory{}
	for _, p := range Policies(h.engine) {
		past, idle := h.policies[p.Name], p.Members[0].Idle(time.Unix(0, now).Add(-lastResponse))
		if past == nil {
			past = new(policyHistory)
		} else if idle && past.idle && !slices.ContainsFunc(p.Members, (*engine.Policy).UnderAttack) {
			past.Add(h.readAt, history.Counts{}) // which drops old steps
			inForce[p.Name] = past
			continue
		}
		reading := p.Read()
		counts := reading.Counts()
		past.idle = idle
		added := counts.Since(past.counts)
		past.Add(h.readAt, added)
		all.Add(added)
		repeats += reading.AfterOther - min(past.afterOther, reading.AfterOther)
		past.counts, past.afterOther, inForce[p.Name] = counts, reading.AfterOther, past
	}
	all.Admitted -= min(repeats, all.Admitted)
	h.all.Add(h.readAt, all)
	h.readAt, h.policies = max(now, h.readAt), inForce
}

// Points returns a span up to now, of a policy or, for "", of all together.
func (h *History) Points(policy string, span history.Span) []history.Point {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.read(h.engine.Now().UnixNano())
	series := &h.all
	if policy != "" {
		series = new(history.Series)
		if past := h.policies[policy]; past != nil {
			series = &past.Series
		}
	}
	return series.Points(span, h.began, h.readAt)
}

// Counts returns the policy's requests since the start, each once.
func (r *Reading) Counts() history.Counts {
	c := history.Counts{Responses: r.Responses, ServerErrors: r.ServerErrors, UnderAttack: r.UnderAttack}
	for v, n := range r.All.Outcomes() {
		if engine.Verdict(v).Refuses() {
			c.Refused += n
		} else {
			c.Admitted += n
		}
	}
	// Each later decision on a request takes the place of an admission.
	c.Admitted -= min(r.AfterSame, c.Admitted)
	return c
}
