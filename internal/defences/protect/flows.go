package protect

import (
	"cmp"
	"math"
	"slices"

	"github.com/ccguard/ccguard/internal/defences/known"
)

const (
	// flowLife is the seconds for which an idle flow is remembered.
	flowLife = 60
	// A level is learnt over levelMemory seconds, and a peak fades over peakMemory.
	// Both fade over doubtMemory while they may be the cause of lateness.
	levelMemory, peakMemory, doubtMemory = 120, 600, 20
	// excessMemory is the seconds over which a rank's excess is measured.
	excessMemory = 3
)

// A level is how many requests of some sort are in flight, and how many were while
// the origin was on time. So many have proved to be no work: they wait for an
// event, as a long poll does, or for their client.
type level struct {
	count int
	usual float64
}

func (l *level) allowed() float64 { return l.usual + 3*math.Sqrt(l.usual) }

// advance takes in some seconds. age is how long the origin has been watched.
func (l *level) advance(seconds, age float64, c conditions) {
	switch count := float64(l.count); {
	case c.strained && c.late: // they may be the cause
		l.usual *= fade(seconds, doubtMemory)
	case !c.late:
		l.usual = count + (l.usual-count)*fade(seconds, min(age/2, levelMemory))
	}
}

// A flow is the requests of one class from one rank.
type flow struct {
	class *class
	rank  Rank
	// own is its baseline once it has samples. Bots may choose the expensive requests of a cheap kind.
	own baseline
	// cost, unless 0, is the mean time of its requests that are known not to have queued, or that were overtaken.
	cost float64
	// costRate is its rate when cost was last measured.
	costRate float64
	// trouble is the share of its last requests that failed or took longer than ever, and well says that the very last did neither.
	trouble float64
	well    bool
	faredAt int64
	// wellBegan is the start of the latest that fared well.
	wellBegan int64
	// costly is the last client whose request cost more than its baseline allows.
	costly   known.ID
	inflight level
	stretch  stretch
	// asked is the load of its requests, refused ones too, and delivered that of those that were answered.
	asked, delivered float64
	// rate is its requests in about the last second, and usualRate their mean while the origin was not congested.
	rate, usualRate float64
	// usual means that its clients are introduced, and ask for no more than they used to.
	bulk, usual bool
	usedAt      int64
}

func (f *flow) baseline() *baseline {
	if f.own.samples > 0 {
		return &f.own
	}
	return &f.class.baseline
}

// learn takes in a sample for the flow alone.
func (f *flow) learn(took float64) {
	if f.own.samples == 0 {
		f.own = f.class.baseline
	}
	f.own.learn(took)
}

// measure takes in what a request has cost, where that says nothing of when others are late.
func (f *flow) measure(took float64) {
	if b := f.baseline(); f.cost == 0 && b.samples == 0 && took < b.mean { // a guess is only an upper bound
		f.cost = max(took, leastCost)
	}
	f.cost = cmp.Or(f.cost, f.baseline().mean, took)
	f.costRate = f.rate
	f.cost += (min(max(took, leastCost), max(longRequest, highRise*f.baseline().high)) - f.cost) / baselineSamples
}

// fare takes in how a request went. One that may need no worker says nothing of the origin.
func (f *flow) fare(now, began int64, cost float64, well bool) {
	if well {
		f.wellBegan = max(f.wellBegan, began)
	}
	if cost < witnessCost {
		return
	}
	if f.trouble, f.well, f.faredAt = f.trouble*0.75, well, now; !well {
		f.trouble += 0.25
	}
}

func (f *flow) troubled() bool { return f.trouble > 0.4 }

// hasRoom reports whether some requests fare as well as ever, and those of at most one
// kind do not. Then that kind has changed: a queue would delay them all.
func (fs *flows) hasRoom(now int64) (room bool) {
	var troubled *class
	for _, f := range fs.active {
		switch {
		case secondsBetween(f.faredAt, now) > lateMemory:
		case !f.troubled():
			room = room || f.well
		case troubled != nil && troubled != f.class:
			return false
		default:
			troubled = f.class
		}
	}
	return room
}

// memory returns the seconds over which the flow's asked load is measured, so that one request
// adds at most 1. Its delivered load is smoother, since its peak is taken for the origin's capacity.
func (f *flow) memory() float64 { return max(f.baseline().mean, 1) }

func (f *flow) deliveryMemory() float64 { return max(4*f.baseline().mean, 1) }

func (f *flow) ask(cost float64) { f.asked, f.rate = f.asked+cost/f.memory(), f.rate+1 }

// flooding returns the factor by which those who ask for what is flooded go later. It is a power of two, so that
// its noise does not reorder the requests of one flow. It counts most for strangers, of whom least else is known.
func (f *flow) flooding(budget float64) float64 {
	doublings := math.Ilogb(max(4*f.asked/budget, 1))
	if f.rank != Stranger {
		doublings /= 2
	}
	return math.Ldexp(1, doublings)
}

// withdraw takes back a request that the rules have refused.
func (f *flow) withdraw(cost float64) {
	f.asked, f.rate = max(f.asked-cost/f.memory(), 0), max(f.rate-1, 0)
}

func (f *flow) deliver(cost float64) { f.delivered += cost / f.deliveryMemory() }

// loads are sums over an origin's flows.
type loads struct {
	// asked is of all flows, and sparse of those within the budget.
	asked, sparse float64
	// delivered is, by Little's law, how many requests the origin works on at once,
	// since it counts each at its cost without a queue. peak is its highest lately.
	delivered, peak float64
}

// flows are the active flows of an origin.
type flows struct {
	active []*flow
	loads
	// room is as hasRoom has it.
	anyBulk, room bool
	// excess is the load of each rank's bulk flows.
	excess [Ranks]float64
	// uptime is the seconds since the first request, and age the same with those of a restored history.
	uptime, age float64
	// at is the time of the last measure.
	at int64
}

func (fs *flows) of(c *class, rank Rank, now int64) *flow {
	f := c.flows[rank]
	if f == nil {
		f = &flow{class: c, rank: rank, bulk: rank == Heavy || fs.anyBulk && !rank.introduced()}
		c.flows[rank], fs.active = f, append(fs.active, f)
	}
	f.usedAt, fs.at = now, cmp.Or(fs.at, now)
	return f
}

// conditions are what flows are measured under.
type conditions struct {
	budget float64
	// doubtPeak means that the sparse flows may be the cause of lateness, and strained that the usual ones may.
	late, congested, overloaded, doubtPeak, strained bool
	// blind means that no reports come, so that only usual rates say which flows are a flood.
	blind bool
	// relearning means that the origin is taken to be slower. If it only has a queue, it seems to deliver more than it can.
	relearning bool
}

// advance lets time pass. uptime and age are as in flows.
func (f *flow) advance(seconds, uptime, age float64, c conditions) {
	f.asked, f.delivered = f.asked*fade(seconds, f.memory()), f.delivered*fade(seconds, f.deliveryMemory())
	if f.rate *= fade(seconds, 1); f.rate < f.costRate/3-1 { // those who made it expensive have left
		f.cost, f.costRate = 0, 0
	}
	if seconds == 0 {
		return
	}
	if f.inflight.advance(seconds, uptime, c); !f.rank.introduced() && (!c.blind || f.rank == Heavy) {
		f.usual = false
		return
	}
	// A process that starts under attack must go by its history for what strangers usually ask for.
	restored := age > uptime && !f.rank.introduced()
	if restored {
		uptime, f.usualRate = age, max(f.usualRate, f.class.storedRate)
	}
	within := f.rate <= headroom*f.usualRate+3*math.Sqrt(f.usualRate)
	if c.overloaded && !c.blind && f.rank == Following { // what bots send after a page must not become usual
		within, uptime = within && f.cost <= headroom*f.class.mean+leastCharge, peakMemory
	}
	target := f.rate
	if f.usual = within; c.congested || restored {
		target = min(target, 4*f.usualRate+2)
	}
	if within || !c.overloaded {
		f.usualRate = target + (f.usualRate-target)*fade(seconds, min(uptime/2, peakMemory))
	}
}

// measure lets time pass, and marks as bulk the flows that do not fit the budget.
// Those that ask for least, for their rank's share, fit first.
func (fs *flows) measure(now int64, c conditions) {
	budget := c.budget
	fs.room = fs.hasRoom(now)
	if fs.at == 0 {
		return
	}
	seconds := secondsBetween(fs.at, now)
	fs.at, fs.age, fs.uptime = now, fs.age+seconds, fs.uptime+seconds
	if fs.loads = (loads{peak: fs.peak * fade(seconds, peakMemory)}); c.doubtPeak {
		fs.peak *= fade(seconds, doubtMemory/2)
	}
	left, proven := fade(seconds, excessMemory), 0.0
	for rank := range fs.excess {
		fs.excess[rank] *= left
	}
	fs.active = slices.DeleteFunc(fs.active, func(f *flow) bool {
		f.advance(seconds, fs.uptime, fs.age, c)
		if fs.asked, fs.delivered = fs.asked+f.asked, fs.delivered+f.delivered; f.usual && !c.strained {
			fs.sparse += f.asked
		}
		if !f.baseline().long() && f.class.samples > 0 || c.congested && f.bulk && !f.rank.introduced() { // others may only have waited
			proven += f.delivered
		}
		idle := f.inflight.count == 0 && secondsBetween(f.usedAt, now) > flowLife
		if idle {
			f.class.flows[f.rank] = nil
		}
		return idle
	})
	if !c.relearning {
		fs.peak = max(fs.peak, proven)
	}
	if fs.anyBulk = fs.asked > budget; fs.anyBulk {
		slices.SortFunc(fs.active, func(a, b *flow) int { return cmp.Compare(a.asked/shares[a.rank], b.asked/shares[b.rank]) })
	}
	// The usual flows leave the others some room, however much they take.
	budget = max(budget, min(fs.sparse+budget/4, 2*budget))
	for _, f := range fs.active {
		if f.usual && !c.strained {
			f.bulk = false
		} else if f.bulk = f.rank == Heavy || fs.sparse+f.asked > budget; f.bulk {
			fs.excess[f.rank] = max(fs.excess[f.rank]+f.asked*(1-left), f.asked/4)
		} else {
			fs.sparse += f.asked
		}
	}
}
