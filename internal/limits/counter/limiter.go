package counter

import (
	"math/rand/v2"
	"time"

	"github.com/ccguard/ccguard/internal/limits/algo"
	"github.com/ccguard/ccguard/internal/limits/table"
)

// Limiter is a counter with a fixed limit, for requests that no other limit applies to.
type Limiter struct {
	gated
	tag uint64
}

// Limiter returns nil unless the algorithm is algo.Gated.
func (c *Counter) Limiter(l *algo.Limit) *Limiter {
	a, ok := c.Algorithm.(algo.Gated)
	if !ok {
		return nil
	}
	return &Limiter{gated{c, a, l}, rand.Uint64()}
}

// Take counts a request and returns 0, or returns the time until one may pass.
func (l *Limiter) Take(hash uint64, now int64) time.Duration {
	return l.counter.table.Take(&l.gated, l.tag, l.counter.space, hash, now)
}

// gated implements table.Limiter.
type gated struct {
	counter   *Counter
	algorithm algo.Gated
	limit     *algo.Limit
}

func (g *gated) Take(r table.Ref) time.Duration        { return g.algorithm.Take(r, g.limit) }
func (g *gated) Free(r table.Ref) (n int, until int64) { return g.algorithm.Free(r, g.limit) }
func (g *gated) Add(r table.Ref, n int)                { g.counter.Add(r, g.limit, algo.Cost{N: n}) }
