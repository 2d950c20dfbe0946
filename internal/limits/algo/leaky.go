package algo

import (
	"fmt"
	"time"

	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/limits/table"
)

func init() {
	constructors[config.LeakyBucket] = func(rule *config.Rule) Algorithm { return &leakyBucket{newBucket(rule.Rate.Window)} }
}

// leakyBucket spaces requests evenly. A request's turn comes when those before
// it are paid for, so its own cost delays only those behind it.
type leakyBucket struct{ bucket }

func (*leakyBucket) Describe(rule *config.Rule) string {
	return fmt.Sprintf("%d every %v, evenly spaced by holding a request for up to %v", rule.Rate.Count, config.Duration(rule.Rate.Window), rule.Queue)
}

func (b *leakyBucket) Wait(r table.Ref, l *Limit, _ Cost) time.Duration {
	return b.wait(b.debt(r.State(), r.Now(), l), r.Now(), l, 0)
}

func (b *leakyBucket) Add(r table.Ref, l *Limit, c Cost) { b.add(r, l, c.N, l.Capacity+c.N) }

func (b *leakyBucket) Return(r table.Ref, l *Limit, c Cost) time.Duration {
	b.add(r, l, -c.N, l.Capacity+config.MaxCount)
	return time.Duration(b.token * b.tick() / int64(l.Count) * int64(c.N))
}
