package algo

import (
	"fmt"
	"sync"
	"time"

	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/limits/sketch"
	"github.com/ccguard/ccguard/internal/limits/table"
)

func init() {
	constructors[config.Sketch] = func(rule *config.Rule) Algorithm {
		size, window := int64(rule.Size), rule.Rate.Window
		return &estimate{sync.OnceValue(func() *sketch.Sketch { return sketch.New(size, window) })}
	}
}

// estimate counts in a sketch. It keeps nothing in the table, but the lock of
// the key's shard still makes a Wait and an Add one step.
type estimate struct{ sketch func() *sketch.Sketch }

func (*estimate) Describe(rule *config.Rule) string {
	return fmt.Sprintf("%d in %v, by an estimate that may over-count", rule.Rate.Count, config.Duration(rule.Rate.Window))
}

func (e *estimate) Wait(r table.Ref, l *Limit, c Cost) time.Duration {
	return e.sketch().Wait(r.Hash, r.Now(), l.Count, c.N)
}

func (e *estimate) Add(r table.Ref, _ *Limit, c Cost) { e.sketch().Add(r.Hash, r.Now(), c.N) }

func (e *estimate) Usage(r table.Ref, l *Limit) (int, time.Duration) {
	return usage(e, r, l, e.sketch().Count(r.Hash, r.Now(), l.Count))
}

func (e *estimate) Saturated(now int64, l *Limit) bool { return e.sketch().Saturated(now, l.Count) }

func (*estimate) Retention(table.State, int64, *Limit) table.Retention { return table.Retention{} }

func (*estimate) BlockBytes(int) int { return 0 }
