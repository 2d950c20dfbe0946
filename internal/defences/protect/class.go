package protect

import (
	"math"
	"time"
)

const (
	// A request is late past twice its class's usual time, or more if that varies
	// much, plus lateSlack for the noise of networks and schedulers.
	leastLateFactor, mostLateFactor = 2, 64
	lateSlack                       = 0.05
	// A class that has had fewer than matureSamples answers in peace knows little of
	// how its times vary, and gets youngSlack.
	matureSamples = 4
	youngSlack    = 0.2
	// The usual time follows about the last timeSamples answers, but never moves by
	// more than timeGain of the way in one period.
	timeSamples, timeGain = 32, 0.25
	// overloadSamples is how many answers a young class takes its time from in overload.
	overloadSamples = 16
	// Past longWait a request is taken to wait for an event, as a long poll does.
	longWait = 1.5
	// shortest keeps a cached answer from costing nothing.
	shortest = 0.0005

	// Up to usualFactor times a class's rate in peace is usual. So is a burst of
	// burstRequests, and a steady trickle of origin time. A client that is known or has
	// had a page may burst by burstCost in origin time: others' requests may only look cheap.
	usualFactor   = 2
	burstRequests = 4
	burstCost     = 0.5
	trickle       = 0.05
)

// A group is the clients whose demand is judged together.
type group uint8

const (
	unknownClients group = iota
	knownClients
	groups
)

// A class is what is known of one Kind of request. Times are in seconds.
type class struct {
	// logTime is the mean logarithm of the time to an answer, and spread the mean
	// distance from it. Unlike plain means, they shrug off a few stalls.
	logTime, spread float64
	// usual and lateAfter follow from them.
	usual, lateAfter float64
	// samples counts answers in peace, and guesses those of a young class in overload.
	samples, guesses int
	fastest          float64
	seen             int64
	// ends is how its requests have lately ended behind a proxy.
	ends ends

	// The answers of the current period count only if it ends in peace.
	answers          int
	logSum, distance float64
	demand           [groups]demand
	// longRate is all its requests a second, over about the last hour.
	longRate float64
	// pages is the part of the demand that is navigations.
	pages demand
}

// demand is one group's requests for one class.
type demand struct {
	rate   float64 // a second, in peace
	served int     // in the current period
	// excess is a leaky bucket of requests, which drains at the usual rate.
	excess float64
	// lately is about the requests of the last second.
	lately float64
	at     int64
}

func (c *class) mature() bool { return c.samples >= matureSamples }

func (c *class) waitsForEvents() bool { return c.usual > longWait }

func (c *class) setTime(logTime float64) {
	c.logTime, c.usual = logTime, math.Exp(logTime)
	c.lateAfter = c.usual*min(max(math.Exp(2*c.spread), leastLateFactor), mostLateFactor) + lateSlack
	if !c.mature() {
		c.lateAfter += c.usual + youngSlack
	}
}

// observe takes in the time of an answer.
func (c *class) observe(now int64, took float64) {
	took = max(took, shortest)
	c.seen = now
	if c.samples == 0 {
		c.guess(took)
	}
	logTime := math.Log(took)
	c.answers++
	c.logSum += logTime
	c.distance += math.Abs(logTime - c.logTime)
}

// guess keeps a class with no history near its fastest answers, since the others
// may have stood in a queue. A far faster one shows that they all did.
func (c *class) guess(took float64) {
	if c.guesses == 0 || took < c.usual/4 {
		c.guesses, c.fastest = 0, took
	}
	if c.guesses < overloadSamples {
		c.guesses++
		c.fastest = min(c.fastest, took)
		c.setTime(c.logTime + (math.Log(min(took, 2*c.fastest))-c.logTime)/float64(c.guesses))
	}
}

// A lesson says what is learnt from a period.
type lesson struct {
	length float64
	// peace means that times and rates are learnt. gain and longGain are the period's weights in the rates.
	peace          bool
	gain, longGain float64
	// mostRise bounds the growth of a mature class's logTime.
	mostRise float64
}

func (c *class) endPeriod(l lesson) {
	if n := float64(c.answers); l.peace && n > 0 {
		weight := max(n/float64(c.samples+c.answers), min(n/timeSamples, timeGain))
		rise, widening := (c.logSum/n-c.logTime)*weight, (c.distance/n-c.spread)*weight
		if c.samples >= timeSamples {
			rise, widening = min(rise, l.mostRise), min(widening, l.mostRise)
		}
		c.samples += c.answers
		c.spread += widening
		c.setTime(c.logTime + rise)
	}
	c.answers, c.logSum, c.distance = 0, 0, 0
	c.longRate += (float64(c.demand[unknownClients].served+c.demand[knownClients].served)/l.length - c.longRate) * l.longGain
	for _, d := range [...]*demand{&c.demand[unknownClients], &c.demand[knownClients], &c.pages} {
		d.rate += (float64(d.served)/l.length - d.rate) * l.gain
		d.served = 0
	}
}

// servesPages reports whether the class is mostly navigated to, and so does not follow other pages.
func (c *class) servesPages() bool {
	return 2*c.pages.rate > c.demand[unknownClients].rate+c.demand[knownClients].rate
}

// ask counts a request. It reports whether its group asks for the class no more
// than is usual, and how many times as much it has lately. That is a power of two, so
// that its noise does not reorder the requests of one class.
func (c *class) ask(g group, now int64, cost float64, introduced bool) (usual bool, rise float64) {
	d := &c.demand[g]
	rate, idle := usualFactor*d.rate+trickle/cost, secondsBetween(d.at, now)
	burst := max(burstRequests, burstCost/cost) + rate
	d.excess = min(max(d.excess-rate*idle, 0)+1, 2*burst)
	d.lately, d.at = d.lately/(1+idle)+1, now
	if !introduced {
		burst = burstRequests + usualFactor*d.rate
	}
	return d.excess <= burst && c.samples > 0, math.Ldexp(1, math.Ilogb(max(d.lately/rate, 1)))
}

func secondsBetween(from, to int64) float64 { return time.Duration(max(to-from, 0)).Seconds() }

func after(now int64, seconds float64) int64 { return now + int64(seconds*float64(time.Second)) }
