package protect

import "math"

// History is what an Origin has learnt in peace, for a process that starts later,
// perhaps under attack. Its JSON is a stored format.
type History struct {
	// Peace is the seconds that it was learnt from.
	Peace float64 `json:"peace"`
	// Pages and Following are as in profile.
	Pages     float64 `json:"pages"`
	Following float64 `json:"following"`
	// Classes are by digest. Digest 0 is for the requests of no class.
	Classes map[uint64]ClassHistory `json:"classes"`
}

// ClassHistory is a class's usual time in seconds, how that varies, and its
// requests a second: from unknown and from known clients, and the navigations among them.
type ClassHistory struct {
	Time    float64 `json:"time"`
	Spread  float64 `json:"spread"`
	Samples int     `json:"samples"`
	Unknown float64 `json:"unknown"`
	Known   float64 `json:"known"`
	Pages   float64 `json:"pages"`
}

// History returns false if too little has been learnt to be worth storing.
func (o *Origin) History() (History, bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	p := &o.profile
	h := History{Peace: p.peace, Pages: p.pages, Following: p.following, Classes: map[uint64]ClassHistory{}}
	add := func(digest uint64, c *class) {
		if c.samples > 0 {
			h.Classes[digest] = ClassHistory{c.usual, c.spread, c.samples, c.demand[unknownClients].rate, c.demand[knownClients].rate, c.pages.rate}
		}
	}
	add(0, &p.unfamiliar)
	for digest, c := range p.classes {
		add(digest, c)
	}
	return h, !p.young() && len(h.Classes) > 0
}

// Restore takes up a History, unless the Origin has one of its own by now.
func (o *Origin) Restore(h History) {
	o.mu.Lock()
	defer o.mu.Unlock()
	p := &o.profile
	if !p.young() {
		return
	}
	p.peace, p.pages, p.following = min(h.Peace, longMemory), h.Pages, h.Following
	for digest, stored := range h.Classes {
		if stored.Time <= 0 || len(p.classes) >= mostClasses {
			continue
		}
		c := &p.unfamiliar
		if digest != 0 {
			c = new(class)
			p.classes[digest] = c
		}
		c.spread, c.samples, c.seen = stored.Spread, stored.Samples, o.now()
		c.demand[unknownClients].rate, c.demand[knownClients].rate, c.pages.rate = stored.Unknown, stored.Known, stored.Pages
		c.longRate = stored.Unknown + stored.Known
		c.setTime(math.Log(stored.Time))
	}
	p.sumLoad()
}
