package protect

import (
	"maps"
	"math"
	"time"
)

const (
	// Fine classes stop at mostFine, which leaves the rest to coarse ones.
	mostClasses, mostFine = 512, 384
	// When room is short, young classes go after youngLife without an answer, and
	// the others after matureLife. So no traffic can push out a class that is in use.
	youngLife, matureLife = time.Minute, 24 * time.Hour
	// Rates are means over rateMemory seconds of peace, and long rates over longMemory.
	rateMemory, longMemory = 120, 3600
	// Traffic has grown at grownFactor times its long rates. Then, and while the origin is
	// late, times rise by at most grownRise in a period, which is a doubling in six minutes.
	grownFactor, grownRise = 1.25, 0.002
	// unfamiliarCost is assumed of a request of no class until it is answered.
	// Attackers choose such requests for their cost.
	unfamiliarCost = 0.25
	// suspectCost is assumed instead when unusually many of them are asked for.
	suspectCost = 1
	// A profile is young until it has seen youngPeace seconds of peace.
	youngPeace = 5
)

// A profile is an origin and its traffic in peace.
type profile struct {
	classes map[uint64]*class
	// unfamiliar stands for all requests of no class.
	unfamiliar class
	unreported unreported
	// peace is the seconds that have been learnt from, up to longMemory.
	peace float64
	// load is the seconds of origin time that each group takes in a second.
	load     [groups]float64
	longLoad float64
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
	case p.unreported.kinds[k.Coarse].trusted:
		return &p.unreported.class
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

// charge returns what a request counts against its client. The cost of a guess or
// of a wait for an event is no measure of what the client asks for.
func (p *profile) charge(c *class) float64 {
	const least = 0.02
	switch {
	case c.waitsForEvents():
		return least
	case c == &p.unfamiliar:
		return min(max(c.usual, least), unfamiliarCost)
	}
	return c.usual
}

func (p *profile) lateAfter(c *class) float64 {
	if c == &p.unfamiliar {
		return longWait
	}
	return c.lateAfter
}

// observe takes in an answer. Only a success makes a class, or changes the time
// of one: refusals are quick, and anybody can earn them.
func (p *profile) observe(k Kind, now int64, took float64, success bool) {
	if p.classOf(k) == &p.unfamiliar {
		p.unfamiliar.observe(now, min(took, longWait))
	}
	if success {
		p.teach(k.Coarse, mostClasses, now, took)
		if k.Fine != k.Coarse {
			p.teach(k.Fine, mostFine, now, took)
		}
	}
}

// count notes an admitted request. At first all kinds are unfamiliar, which says nothing of later.
func (p *profile) count(c *class, g group, page bool) {
	if c == &p.unfamiliar && p.young() {
		return
	}
	if c.demand[g].served++; page {
		c.pages.served++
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

// grown reports whether traffic is well over that of the last hour. If the origin
// is slower too, that may be the cause.
func (p *profile) grown() bool { return p.totalLoad() > grownFactor*p.longLoad }

// endPeriod learns from a period in which nothing was held. It is slow to take a
// queue for the origin's time, or an attack could creep up unseen.
func (p *profile) endPeriod(ended *period, now int64, length float64, untroubled, late bool) {
	l := lesson{length: length, peace: untroubled && (!late || !p.grown()), mostRise: math.Inf(1)}
	if late || p.grown() {
		l.mostRise = grownRise
	}
	if untroubled {
		p.peace = min(p.peace+length, longMemory)
		l.longGain = min(length/p.peace, 1)
	}
	if l.peace {
		l.gain = min(length/min(p.peace, rateMemory), 1)
	}
	p.pages += (float64(ended.pages)/length - p.pages) * l.gain
	p.following += (ended.following/length - p.following) * l.gain
	p.unfamiliar.endPeriod(l)
	p.unreported.endPeriod(l)
	for _, c := range p.classes {
		c.endPeriod(l)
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
	p.load, p.longLoad = [groups]float64{}, 0
	add := func(c *class) {
		for g := range p.load {
			p.load[g] += c.demand[g].rate * c.usual
		}
		p.longLoad += c.longRate * c.usual
	}
	add(&p.unfamiliar)
	add(&p.unreported.class)
	for _, c := range p.classes {
		if !c.waitsForEvents() {
			add(c)
		}
	}
}

func (p *profile) totalLoad() float64 { return p.load[unknownClients] + p.load[knownClients] }
