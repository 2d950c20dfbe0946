package protect

import (
	"cmp"
	"maps"
	"math"
)

// History is what has been learnt of an origin, for a process that starts later,
// perhaps under attack. Its JSON is a stored format.
type History struct {
	// Age is the seconds that it was learnt from.
	Age float64 `json:"peace"`
	// Load is the origin's usual load. If it is 0, that follows from the Classes.
	Load float64 `json:"load,omitempty"`
	// Pages and Following are as in profile.
	Pages     float64 `json:"pages"`
	Following float64 `json:"following"`
	// Classes are by digest. Digest 0 is for the requests of no class.
	Classes map[uint64]ClassHistory `json:"classes"`
}

// ClassHistory is a class's mean time in seconds, and its requests a second: from unknown
// and from known clients, and the navigations among them. Its times reach up to Time × exp(1.5 × Spread).
type ClassHistory struct {
	Time    float64 `json:"time"`
	Spread  float64 `json:"spread"`
	Samples int     `json:"samples"`
	Unknown float64 `json:"unknown"`
	Known   float64 `json:"known"`
	Pages   float64 `json:"pages"`
}

// plausible is false for numbers that no origin gives, which would spoil all that is learnt later.
func (c ClassHistory) plausible() bool {
	return c.Time > 0 && c.Samples > 0 && math.Abs(c.Spread) < 16 && min(c.Unknown, c.Known, c.Pages) >= 0 && max(c.Time, c.Unknown, c.Known, c.Pages) < most
}

const (
	most    = 1e7
	spreads = 1.5
	// leastHistory is the seconds that an origin must have been watched for to have a history.
	leastHistory = 5
)

// Histories returns those that are worth storing, by the origin's name.
func (all *Origins) Histories() map[string]History {
	all.mu.RLock()
	histories := maps.Clone(all.stored)
	all.mu.RUnlock()
	for name, o := range all.each() {
		if h, ok := o.history(); ok {
			if histories == nil {
				histories = map[string]History{}
			}
			histories[name] = h
		}
	}
	return histories
}

// History returns that of one origin.
func (all *Origins) History(name string) History {
	all.mu.RLock()
	o, h := all.named[name], all.stored[name]
	all.mu.RUnlock()
	if name == "" {
		o = all.unnamed
	}
	if o != nil {
		h, _ = o.history()
	}
	return h
}

// Lessons counts what has been learnt. While it stays the same, the Histories need not be stored again.
func (all *Origins) Lessons() (n uint64) {
	for _, o := range all.each() {
		o.mu.Lock()
		n += o.profile.lessons
		o.mu.Unlock()
	}
	return n
}

// Restore takes up an origin's History, unless it has one of its own by now.
func (all *Origins) Restore(name string, h History) {
	all.mu.Lock()
	defer all.mu.Unlock()
	switch {
	case name == "":
		all.unnamed.restore(h)
	case all.named[name] != nil:
		all.named[name].restore(h)
	case all.stored == nil:
		all.stored = map[string]History{name: h}
	case len(all.stored) < mostOrigins:
		all.stored[name] = h
	}
}

func (o *Origin) history() (History, bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	p := &o.profile
	if o.flows.age < leastHistory {
		return History{}, false
	}
	h := History{Age: o.flows.age, Load: o.limit.load, Pages: p.pages, Following: p.following, Classes: map[uint64]ClassHistory{}}
	add := func(digest uint64, c *class) {
		if rate := c.requests / min(o.flows.age, popularityMemory); c.samples > 0 {
			h.Classes[digest] = ClassHistory{Time: c.mean, Spread: math.Log(c.high/c.mean) / spreads, Samples: c.samples, Unknown: rate, Pages: c.pages * rate}
		}
	}
	add(0, &p.other)
	for digest, c := range p.classes {
		add(digest, c)
	}
	return h, len(h.Classes) > 0
}

func (o *Origin) restore(h History) {
	o.mu.Lock()
	defer o.mu.Unlock()
	p := &o.profile
	if o.flows.age >= leastHistory || min(h.Age, h.Load, h.Pages, h.Following) < 0 || max(h.Load, h.Pages, h.Following) > most {
		return
	}
	p.pages, p.following, p.lessons = h.Pages, h.Following, p.lessons+1
	load := 0.0
	for digest, stored := range h.Classes {
		c := p.classes[digest]
		switch {
		case !stored.plausible():
			continue
		case digest == 0:
			c = &p.other
		case c == nil:
			c = p.add(digest, 0)
		}
		rate := stored.Unknown + stored.Known
		c.storedRate = rate
		c.baseline = baseline{mean: stored.Time, high: stored.Time * math.Exp(spreads*stored.Spread), samples: min(stored.Samples, baselineSamples)}
		if c.requests, c.pages = rate*min(h.Age, popularityMemory), stored.Pages/max(rate, 1e-9); !c.long() {
			load += rate * stored.Time
		}
	}
	o.flows.age = max(h.Age, 2*leastHistory) // even a short history says more than the first seconds, which may be an attack
	o.limit.resume(cmp.Or(h.Load, load))
}
