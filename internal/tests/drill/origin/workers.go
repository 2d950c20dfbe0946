package origin

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sync"
	"time"
)

// pool gives each request to the worker that is free first.
type pool struct {
	mu   sync.Mutex
	free []time.Time // when each worker has done all that it was given, in order
	ends []time.Time // when each pending request is done, in order
}

func (p *pool) work(ctx context.Context, cost time.Duration) bool {
	end, ok := p.book(time.Now(), cost)
	if ok {
		Sleep(ctx, time.Until(end))
	}
	return ok
}

func (p *pool) book(now time.Time, cost time.Duration) (end time.Time, ok bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.pendingAt(now) >= len(p.free)+backlog {
		return end, false
	}
	end = now.Add(max(0, p.free[0].Sub(now)) + cost)
	p.free, p.ends = insertTime(p.free[1:], end), insertTime(p.ends, end)
	return end, true
}

func insertTime(sorted []time.Time, t time.Time) []time.Time {
	at, _ := slices.BinarySearchFunc(sorted, t, time.Time.Compare)
	return slices.Insert(sorted, at, t)
}

func (p *pool) pending() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.pendingAt(time.Now())
}

// pendingAt needs mu.
func (p *pool) pendingAt(now time.Time) int {
	for len(p.ends) > 0 && !p.ends[0].After(now) {
		p.ends = p.ends[1:]
	}
	return len(p.ends)
}

// sharedCPU runs all requests at once, each on an equal share of the cores and
// on no more than one.
type sharedCPU struct {
	cores int

	mu sync.Mutex
	// served is the CPU time, in nanoseconds, that a request would have had by
	// `at` if it had run from the start.
	served float64
	at     time.Time
	jobs   []job // in order of their ends
	timer  *time.Timer
}

type job struct {
	end  float64 // the value of served at which it is done
	done chan struct{}
}

func (c *sharedCPU) work(ctx context.Context, cost time.Duration) bool {
	done := c.start(cost)
	if done == nil {
		return false
	}
	select {
	case <-done:
	case <-ctx.Done():
	}
	return true
}

// start returns nil if the backlog is full.
func (c *sharedCPU) start(cost time.Duration) chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.advance()
	defer c.schedule()
	if len(c.jobs) >= c.cores+backlog {
		return nil
	}
	j := job{c.served + float64(cost), make(chan struct{})}
	at, _ := slices.BinarySearchFunc(c.jobs, j, func(a, b job) int { return cmp.Compare(a.end, b.end) })
	c.jobs = slices.Insert(c.jobs, at, j)
	return j.done
}

func (c *sharedCPU) pending() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.advance()
	c.schedule()
	return len(c.jobs)
}

// The methods below need mu.

func (c *sharedCPU) speed() float64 { return min(1, float64(c.cores)/float64(len(c.jobs))) }

func (c *sharedCPU) nextEnd() time.Time {
	return c.at.Add(time.Duration(math.Ceil((c.jobs[0].end - c.served) / c.speed())))
}

// advance ends jobs at the times that they were due, so a late timer costs no capacity.
func (c *sharedCPU) advance() {
	now := time.Now()
	for len(c.jobs) > 0 && !c.nextEnd().After(now) {
		c.at, c.served = c.nextEnd(), c.jobs[0].end
		close(c.jobs[0].done)
		c.jobs = c.jobs[1:]
	}
	if len(c.jobs) > 0 {
		c.served += float64(now.Sub(c.at)) * c.speed()
	}
	c.at = now
}

func (c *sharedCPU) schedule() {
	switch {
	case len(c.jobs) == 0:
	case c.timer == nil:
		c.timer = time.AfterFunc(time.Until(c.nextEnd()), func() { c.pending() })
	default:
		c.timer.Reset(time.Until(c.nextEnd()))
	}
}
