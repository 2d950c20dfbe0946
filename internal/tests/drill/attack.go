package main

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ccguard/ccguard/internal/defences/challenge"
	"github.com/ccguard/ccguard/internal/tests/testbed"
)

const (
	// maxConnections bounds an attack's connections. It is well above what the origin queues.
	maxConnections = 2000
	// attackTick is how often an attack sends the requests that have fallen due.
	attackTick = 5 * time.Millisecond
)

// attack sends at its rate whatever the answers are, or however late.
type attack struct {
	rate float64 // requests a second
	// A pulsed attack sends only for the first `on` of every period.
	on, period time.Duration
	solves     bool
	request    func(n int) testbed.Request
}

// due returns how many requests the attack sends in its first d.
func (a attack) due(d time.Duration) int {
	if a.period > 0 {
		pulses := int(d / a.period)
		return pulses*int(a.rate*a.on.Seconds()) + int(a.rate*min(d%a.period, a.on).Seconds())
	}
	return int(a.rate * d.Seconds())
}

// run attacks for the given time, and returns how many requests were answered.
func (a attack) run(addr string, start time.Time, length time.Duration) int {
	deadline := start.Add(length + pageTimeout)
	ctx, cancel := context.WithDeadline(context.Background(), start.Add(length))
	defer cancel()
	var (
		answered atomic.Int64
		senders  sync.WaitGroup
		open     = make(chan struct{}, maxConnections)
		idle     = make(chan int) // hands a request's number to a connection that is free
		bots     = solvingBots{passes: map[string]string{}, solving: map[string]bool{}}
	)
	send := func(n int) {
		defer func() { <-open }()
		w, err := dial(addr, deadline)
		if err != nil {
			return
		}
		defer w.conn.Close()
		for more := true; more; n, more = <-idle {
			r := a.request(n)
			bots.present(r)
			refusal, err := w.exchange(r, a.solves)
			if err != nil {
				return
			}
			answered.Add(1)
			if refusal != "" {
				bots.solve(ctx, r.Client, refusal)
			}
		}
	}
	for next := 0; ctx.Err() == nil; time.Sleep(attackTick) {
		for due := a.due(min(time.Since(start), length)); next < due; next++ {
			n := next
			select {
			case idle <- n:
			default:
				if len(open) < maxConnections {
					open <- struct{}{}
					senders.Go(func() { send(n) })
				}
			}
		}
	}
	close(idle)
	senders.Wait()
	return int(answered.Load())
}

// solvingBots holds the pass of each bot, by address.
type solvingBots struct {
	mu      sync.Mutex
	passes  map[string]string
	solving map[string]bool
}

func (b *solvingBots) present(r testbed.Request) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if pass := b.passes[r.Client]; pass != "" {
		r.Header.Set("Cookie", pass)
	}
}

// botSolver lets one bot solve at a time, which leaves the proxies a core.
var botSolver sync.Mutex

func (b *solvingBots) solve(ctx context.Context, bot, page string) {
	b.mu.Lock()
	busy := b.solving[bot]
	b.solving[bot] = true
	b.mu.Unlock()
	if busy {
		return
	}
	botSolver.Lock()
	defer botSolver.Unlock()
	if ctx.Err() != nil {
		return
	}
	cookie, err := challenge.Solve([]byte(page))
	b.mu.Lock()
	defer b.mu.Unlock()
	b.solving[bot] = false
	if err == nil {
		b.passes[bot] = cookie.String()
	}
}
