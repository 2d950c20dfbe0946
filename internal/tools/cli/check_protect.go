package cli

import (
	"strings"

	"github.com/ccguard/ccguard/internal/language/config"
)

// protect describes x, whose defaults are filled in.
func (p *prose) protect(x config.Protect, shared bool) {
	p.say(1, "protect")
	p.say(2, "Learns the origin's usual times and traffic, and limits nothing while traffic is as usual.")
	p.say(2, "In a surge, it lets in as many requests at once as the origin answers in time, known clients first.")
	p.say(2, "The others wait up to %v. If the origin is overloaded, they get 429, and unknown browsers a challenge.", x.Queue)
	p.say(2, "A returning client is known by its address, its pass or its %s.", strings.Join(x.Session, " or "))
	for _, r := range x.Reserves {
		for _, m := range r.Match {
			p.say(2, "%g%% of the origin is kept for when %s.", r.Percent, conditions(m))
		}
	}
	p.sayIf(x.MaxConcurrency > 0, 2, "At most %d requests are ever in flight.", x.MaxConcurrency)
	p.sayIf(shared, 2, "Each node learns its own limit.")
	p.sayIf(x.Shadow, 2, "Shadow: learns and reports, but holds and refuses nothing.")
}
