package incidents

import (
	"math"
	"time"

	"github.com/ccguard/ccguard/internal/stats/marks"
	"github.com/ccguard/ccguard/internal/stats/sample"
)

const (
	// The ordinary sample must show shares well under 1%; the attack's only large ones.
	ordinarySize, attackSize = 2048, 1024
	// halfLife is how fast ordinary traffic is forgotten.
	halfLife = time.Hour
	// forgetAfter is how long an idle policy keeps its sample.
	forgetAfter = 24 * time.Hour
	// onset is how long an attack may run before a signal notices. Requests count as ordinary only after it.
	onset = 3 * time.Second
	// refusingShare of a batch refused shows that the attack itself is on, and not only the calm that ends the state.
	refusingShare = 0.05
)

// A batch is a sample of the requests in the length of time before end.
type batch struct {
	requests []sample.Weighted
	end      time.Time
	length   time.Duration
	load     load
}

// evidence is a policy's samples of ordinary traffic, and of the present attack.
type evidence struct {
	recent           []batch
	ordinary, attack *sample.Reservoir
	// These fade as ordinary does.
	ordinaryRequests, ordinarySeconds float64

	usualLoad load

	attackSeconds float64
	// load is that of the troubled batches.
	load load
	// refusing means that attack has only batches with refusals.
	refusing bool
}

func newEvidence() evidence {
	return evidence{ordinary: sample.NewReservoir(ordinarySize), attack: sample.NewReservoir(attackSize)}
}

// addBaseline takes a batch from outside an attack. One from a surge is not ordinary, nor are those just before it.
func (e *evidence) addBaseline(b batch, surge bool) {
	if surge {
		e.recent = nil
		return
	}
	for e.recent = append(e.recent, b); b.end.Sub(e.recent[0].end) >= onset; e.recent = e.recent[1:] {
		old := e.recent[0]
		factor := math.Exp2(-old.length.Seconds() / halfLife.Seconds())
		e.ordinary.Fade(factor)
		e.usualLoad.fade(old.length)
		old.load.seconds = old.length.Seconds()
		e.usualLoad.add(&old.load, 1)
		e.ordinaryRequests, e.ordinarySeconds = factor*e.ordinaryRequests, factor*e.ordinarySeconds+old.length.Seconds()
		for _, r := range old.requests {
			if !r.Refused {
				e.ordinary.Add(r)
				e.ordinaryRequests += r.Weight
			}
		}
	}
}

// addAttack prefers the batches with refusals, if the attack has any.
func (e *evidence) addAttack(b batch) {
	var all, refused float64
	for _, r := range b.requests {
		if all += r.Weight; r.Refused {
			refused += r.Weight
		}
	}
	switch refusing := refused > refusingShare*all; {
	case refusing && !e.refusing:
		e.forgetAttack()
		e.refusing = true
	case !refusing && e.refusing:
		return
	}
	e.recent, e.attackSeconds = nil, e.attackSeconds+b.length.Seconds()
	for _, r := range b.requests {
		e.attack.Add(r)
	}
}

func (e *evidence) forgetAttack() {
	e.attack, e.attackSeconds, e.refusing = sample.NewReservoir(attackSize), 0, false
}

// usual returns the ordinary requests a second.
func (e *evidence) usual() float64 { return e.ordinaryRequests / max(e.ordinarySeconds, 1) }

func (e *evidence) findings(rule marks.Draft) marks.Findings {
	return marks.Find(rule, e.ordinary.Requests(), e.attack.Requests(), e.usual()*e.attackSeconds)
}
