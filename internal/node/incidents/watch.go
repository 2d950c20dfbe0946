package incidents

import (
	"math"
	"reflect"
	"slices"
	"time"

	"github.com/ccguard/ccguard/internal/defences/protect"
	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/node/metrics"
	"github.com/ccguard/ccguard/internal/stats/health"
	"github.com/ccguard/ccguard/internal/stats/marks"
	"github.com/ccguard/ccguard/internal/stats/sample"
)

// reviewEvery is how often a running incident gets new findings, and is saved.
const reviewEvery = 5 * time.Second

// A watch follows one policy. Its times are the engine's.
type watch struct {
	evidence
	policy metrics.Policy
	// sampling means that the policy was monitored at the last batch.
	sampling bool
	// incident is nil while all is well. It is a draft, which also counts while the trouble pauses.
	// record is what others see of it, and nil until the trouble has lasted.
	incident, record *Incident
	// verdict is the latest. began is the incident's start, troubledAt the last time of
	// troubled health, and linger how long that must be past for the incident to end.
	verdict           health.Verdict
	began, troubledAt time.Time
	linger            time.Duration
	// signalled means that the attack state has been on during the incident.
	signalled bool
	// totals are those of the last reading.
	totals totals
	// The present batch began at batchStart, and has had batchRequests.
	batchStart time.Time
	batchLoad  load
	reviewDue  time.Time
	// resting means that the policy has been idle since batchStart.
	resting bool
}

type totals struct {
	admitted, refused uint64
	known             protect.RankCounts
	outcomes          health.Outcomes
	demand            protect.Demand
}

func (w *watch) underAttack() bool {
	return slices.ContainsFunc(w.policy.Members, (*engine.Policy).UnderAttack)
}

// rest reports whether there is nothing to do for a policy. An idle time ends as one empty batch.
func (w *watch) rest(now time.Time, idle bool) bool {
	length := now.Sub(w.batchStart)
	switch {
	case idle && !w.resting:
		w.read()
		w.endBatch(now, false)
		// No attack has followed, so the last requests were ordinary. A second empty sample frees the collector.
		w.addBaseline(batch{requests: w.takeSample(), end: now.Add(onset)}, false)
		w.recent = nil
		w.ordinary.Clip()
	case idle && length > forgetAfter:
		w.evidence, w.batchStart = newEvidence(), now
	case !idle && w.resting:
		length = max(length, 0).Truncate(time.Second)
		w.batchStart = w.batchStart.Add(length)
		w.addBaseline(batch{end: w.batchStart, length: length}, false)
	}
	w.resting = idle
	return idle
}

func (w *watch) monitored() bool {
	return slices.ContainsFunc(w.policy.Members, (*engine.Policy).Monitored)
}

// takeSample spares the memory of a policy that only the operator can put in the attack state.
func (w *watch) takeSample() []sample.Weighted {
	resumed := !w.sampling
	if w.sampling = w.monitored(); !w.sampling {
		return nil
	}
	requests := w.policy.Members[0].TakeSample()
	if resumed { // no signal has said what was ordinary until now
		w.evidence, requests = newEvidence(), nil
	}
	return requests
}

// read adds what has happened since the last reading to the incident, if there is one.
func (w *watch) read() metrics.Reading {
	reading, before := w.policy.Read(), w.totals
	counts := reading.Counts()
	w.totals = totals{admitted: counts.Admitted, refused: counts.Refused, outcomes: reading.Account.Total, demand: reading.Account.Demand}
	w.verdict = reading.Account.Health
	if reading.Protect != nil {
		w.totals.known = reading.Protect.Ranks[protect.Known]
	}
	// A total falls when a reload removes the rule that it was counted under.
	since := func(now, before uint64) uint64 { return now - min(now, before) }
	admitted, refused := since(w.totals.admitted, before.admitted), since(w.totals.refused, before.refused)
	if w.batchLoad.requests += float64(admitted + refused); sum(w.totals.demand.Requests) >= sum(before.demand.Requests) {
		w.batchLoad.Add(&w.totals.demand, 1)
		w.batchLoad.Add(&before.demand, -1)
	}
	i := w.incident
	if i == nil {
		return reading
	}
	i.Admitted, i.Refused, i.Outcomes = i.Admitted+admitted, i.Refused+refused, i.Outcomes.Plus(w.totals.outcomes.Since(before.outcomes))
	if i.Known.Served = i.Outcomes.Known.Answered; w.verdict.State.Troubled() && !i.Worst.State.Worse(w.verdict.State) {
		i.Worst = w.verdict
	}
	i.Known.Held += since(w.totals.known.Held, before.known.Held)
	i.Known.Shed += since(w.totals.known.Shed, before.known.Shed)
	i.Known.Challenged += since(w.totals.known.Challenged, before.known.Challenged)
	i.Known.Shadow = reading.Protect != nil && reading.Protect.Shadow
	return reading
}

// endBatch takes the policy's sample.
func (w *watch) endBatch(now time.Time, surge bool) {
	b := batch{w.takeSample(), now, max(now.Sub(w.batchStart), 0), w.batchLoad}
	b.load.seconds = b.length.Seconds()
	if w.incident == nil {
		w.addBaseline(b, surge)
	} else {
		if surge {
			w.addAttack(b)
		}
		if w.verdict.State.Troubled() || w.troubledAt.Before(w.began) {
			w.load.add(&b.load, 1)
		}
		w.incident.Peak = max(w.incident.Peak, math.Round(b.load.requests/max(b.length.Seconds(), 1)))
	}
	w.batchStart, w.batchLoad = now, load{}
}

func (w *watch) review(now time.Time) {
	i := w.incident
	i.Kind, w.reviewDue = w.kind(), now.Add(reviewEvery)
	i.Findings = w.findings(marks.Draft{Name: "incident-" + i.ID, WhenAttacked: w.signalled})
	switch {
	case i.Kind == Outage:
		i.Findings = marks.Findings{NoRule: "no more was asked for than usual"}
	case i.Kind == Crowd:
		i.Rule, i.NoRule = nil, "its clients behave like visitors"
	case !w.monitored():
		w.incident.NoRule = "only a policy with protect or under_attack has its requests sampled"
	}
	if rule := w.incident.Rule; rule != nil && slices.ContainsFunc(w.policy.Members, mayImplyProtect) {
		rule.Text = "protect # keeps it on beside the rule\n" + rule.Text
	}
}

// kind takes the word of the operator, and of a signal that counts requests or clients, unless they are visitors.
func (w *watch) kind() Kind {
	kind := kindOf(&w.load, &w.usualLoad)
	switch signal := w.incident.Signal; {
	case signal == forced, kind == Outage && (signal == "requests" || signal == "clients"):
		return Attack
	case kind == Attack && w.usualLoad.seconds == 0 && w.incident.Refused+w.incident.Known.Shed == 0 && w.verdict.State.Worse(health.Busy):
		return Outage // with no history, only refusals show a surge
	}
	return kind
}

// mayImplyProtect reports whether a rule that is pasted alone could take the place of `protect`.
// Caddy's JSON does not tell a bare directive from one that says `protect`.
func mayImplyProtect(p *engine.Policy) bool {
	c := p.Config()
	return c.Protect != nil && len(c.Rules) == 0 && reflect.DeepEqual(c.Protect.WithDefaults(), config.Protect{}.WithDefaults())
}
