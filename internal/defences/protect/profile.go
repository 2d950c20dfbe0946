package protect

import (
	"cmp"

	"github.com/ccguard/ccguard/internal/defences/known"
)

const (
	mostClasses = 512
	// clientsClasses is how many of them one client may have been the first to ask for.
	clientsClasses = 64
	// popularityMemory is the seconds over which a class's requests are counted.
	popularityMemory = 3600
	// priorCost is assumed of a request of no class. Attackers choose such requests for their cost.
	priorCost = 0.25
	// Bounds of the origin time that may follow a page.
	leastCredit, mostCredit = 0.2, 2
)

// A class is what is known of one Kind.
type class struct {
	baseline
	// storedRate is its requests a second in a restored History.
	storedRate float64
	// pages is the share of its requests that are navigations.
	pages float64
	// requests is their number, less the older they are.
	requests float64
	// first is the client that it was made for.
	first known.ID
	// flows has those that are active.
	flows [Ranks]*flow
}

// A profile is the classes of an origin. A kind gets one with its first successful
// answer. In a full table it replaces one that is seldom asked for.
type profile struct {
	classes map[uint64]*class
	// madeFor counts the classes by their first client.
	madeFor map[known.ID]int
	// other stands for all requests of no class.
	other class
	// pages counts those of unknown clients, and following is the origin time that followed them.
	pages, following float64
	agedAt           int64
	// lessons counts the answers that were learnt from.
	lessons uint64
}

func (p *profile) classOf(k Kind) *class {
	if c := p.classes[k.Fine]; c != nil {
		return c
	}
	if c := p.classes[k.Coarse]; c != nil {
		return c
	}
	return &p.other
}

// expect returns the cost of a flow's next request.
func (p *profile) expect(f *flow) float64 {
	cost := cmp.Or(f.cost, f.baseline().mean)
	if f.class == &p.other {
		return max(cost, priorCost)
	}
	return cost
}

// count notes an admitted request. A flood must not decide whether a class is of pages.
func (p *profile) count(c *class, page, bulk bool) {
	const memory = 0.95
	if c.requests++; bulk && c.requests > baselineSamples {
		return
	}
	if c.pages *= memory; page {
		c.pages += 1 - memory
	}
}

// introduce notes a successful answer to a kind that has no class of its own.
func (p *profile) introduce(k Kind, client known.ID, took float64, unqueued bool) {
	for _, digest := range [...]uint64{k.Coarse, k.Fine} {
		if p.classes[digest] != nil || p.madeFor[client] >= clientsClasses {
			continue
		}
		c := p.add(digest, client)
		if c.guess(took); unqueued {
			c.learn(took)
		}
	}
}

func (p *profile) add(digest uint64, first known.ID) *class {
	const tried = 16 // a map's order is random
	if p.classes == nil {
		p.classes, p.madeFor = map[uint64]*class{}, map[known.ID]int{}
	}
	if len(p.classes) >= mostClasses {
		var rarest uint64
		n := 0
		for d, c := range p.classes {
			if n == 0 || c.requests < p.classes[rarest].requests {
				rarest = d
			}
			if n++; n == tried {
				break
			}
		}
		old := p.classes[rarest].first
		if p.madeFor[old]--; p.madeFor[old] == 0 {
			delete(p.madeFor, old)
		}
		delete(p.classes, rarest)
	}
	p.classes[digest] = &class{first: first}
	p.madeFor[first]++
	return p.classes[digest]
}

// age lets the counts of requests fade.
func (p *profile) age(now int64) {
	if idle := secondsBetween(p.agedAt, now); idle >= popularityMemory/60 {
		for _, c := range p.classes {
			c.requests *= fade(min(idle, popularityMemory/10), popularityMemory)
		}
		p.agedAt = now
	}
}

// notePage and noteFollowing learn how much follows a page.
func (p *profile) notePage() {
	const memory = 0.99
	p.pages, p.following = p.pages*memory+1, p.following*memory
}

func (p *profile) noteFollowing(cost float64) { p.following += cost }

// credit returns the origin time that may follow a page. It is tight under
// congestion, when bots spend it too, and otherwise ample, so that the need can be learnt.
func (p *profile) credit(congested bool) float64 {
	const overMean = 3
	if !congested {
		return mostCredit
	}
	return min(max((overMean*p.following+1)/(p.pages+1), leastCredit), mostCredit)
}
