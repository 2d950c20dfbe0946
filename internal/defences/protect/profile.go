package protect

import (
	"maps"
	"time"
)

const (
	// Fine classes stop at mostFine, which leaves the rest to coarse ones.
	mostClasses, mostFine = 512, 384
	// When room is short, young classes go after youngLife without an answer, and
	// the others after matureLife. So no traffic can push out a class that is in use.
	youngLife, matureLife = time.Minute, 24 * time.Hour
	// rateMemory is the seconds of peace that rates are a mean of.
	rateMemory = 120
	// unfamiliarCost is assumed of a request of no class until it is answered.
	// Attackers choose such requests for their cost.
	unfamiliarCost = 0.25
	// suspectCost is assumed instead when strangers ask for unusually many of them.
	suspectCost = 1
	// A profile is young until it has seen youngPeace seconds of peace.
	youngPeace = 5
)

// A profile is an origin and its traffic in peace.
type profile struct {
	classes map[uint64]*class
	// unfamiliar stands for all requests of no class.
	unfamiliar class
	// peace is the seconds that have been learnt from, up to rateMemory.
	peace float64
	// load is the seconds of origin time that each group takes in a second.
	load [groups]float64
	// pages is how many pages of unknown clients are served in a second, and
	// following the origin time that follows them.
	pages, following float64
}

// credit returns the origin time that may follow a page. It is ample in peace, so
// that the need can be learnt, and tight in a surge, when bots spend it too.
func (p *profile) credit(limiting bool) float64 {
	const ample, least, overMean = 2, 0.2, 3
	if !limiting {
		return ample
	}
	if p.pages == 0 {
		return ample / 2
	}
	return min(max(overMean*p.following/p.pages, least), ample)
}

func (p *profile) young() bool { return p.peace < youngPeace }

func (p *profile) classOf(k Kind) *class {
	fine, coarse := p.classes[k.Fine], p.classes[k.Coarse]
	switch {
	case fine != nil && (fine.mature() || coarse == nil):
		return fine
	case coarse != nil:
		return coarse
	}
	return &p.unfamiliar
}

// cost returns the origin time that a request is expected to take.
func (p *profile) cost(c *class) float64 {
	if c == &p.unfamiliar {
		return min(max(c.usual, unfamiliarCost), longWait)
	}
	return min(c.usual, longWait)
}

func (p *profile) lateAfter(c *class) float64 {
	if c == &p.unfamiliar {
		return longWait
	}
	return c.lateAfter
}

// observe takes in an answer. Only a success makes a class, or changes the time
// of one: refusals are quick, and anybody can earn them.
func (p *profile) observe(rc *Receipt, now int64, took float64, success bool) {
	k := rc.kind
	counted := p.classOf(k)
	if counted == &p.unfamiliar {
		counted.observe(now, min(took, longWait))
	}
	if success {
		p.teach(k.Coarse, mostClasses, now, took)
		if k.Fine != k.Coarse {
			p.teach(k.Fine, mostFine, now, took)
		}
	}
	if counted == &p.unfamiliar && p.young() { // all kinds are new at first, which says nothing of later
		counted = p.classOf(k)
	}
	if counted.demand[rc.group].served++; rc.page {
		counted.pages.served++
	}
}

func (p *profile) teach(digest uint64, room int, now int64, took float64) {
	c := p.classes[digest]
	if c == nil {
		if len(p.classes) >= room {
			return
		}
		c = new(class)
		p.classes[digest] = c
	}
	c.observe(now, took)
}

func (p *profile) endPeriod(ended *period, now int64, length float64, peace bool) {
	if peace {
		p.peace = min(p.peace+length, rateMemory)
	}
	gain := min(length/max(p.peace, length), 1)
	if peace {
		p.pages += (float64(ended.pages)/length - p.pages) * gain
		p.following += (ended.following/length - p.following) * gain
	}
	p.unfamiliar.endPeriod(peace, length, gain)
	for _, c := range p.classes {
		c.endPeriod(peace, length, gain)
	}
	if len(p.classes) >= mostFine {
		maps.DeleteFunc(p.classes, func(_ uint64, c *class) bool {
			idle := time.Duration(now - c.seen)
			return idle > matureLife || idle > youngLife && !c.mature()
		})
	}
	p.sumLoad()
}

// sumLoad prices the rates at today's times, so that an origin which has grown
// slower does not look like traffic that has grown.
func (p *profile) sumLoad() {
	for g := range p.load {
		p.load[g] = p.unfamiliar.demand[g].rate * p.unfamiliar.usual
		for _, c := range p.classes {
			if !c.waitsForEvents() {
				p.load[g] += c.demand[g].rate * c.usual
			}
		}
	}
}

func (p *profile) totalLoad() float64 { return p.load[unknownClients] + p.load[knownClients] }
