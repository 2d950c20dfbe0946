package main

import (
	"context"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ccguard/ccguard/internal/challenge"
	"github.com/ccguard/ccguard/internal/testbed"
)

const (
	// maxInFlight bounds an attack's connections. It is well above what the origin queues.
	maxInFlight = 2000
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
	client := testbed.NewClient()
	defer client.Close()
	ctx, cancel := context.WithDeadline(context.Background(), start.Add(length+pageTimeout))
	defer cancel()
	var (
		answered atomic.Int64
		requests sync.WaitGroup
		inFlight = make(chan struct{}, maxInFlight)
		bots     = solvingBots{passes: map[string]string{}, solving: map[string]bool{}}
	)
	for n := 0; time.Since(start) < length; time.Sleep(attackTick) {
		for due := a.due(min(time.Since(start), length)); n < due; n++ {
			select {
			case inFlight <- struct{}{}:
			default:
				continue
			}
			r := a.request(n)
			requests.Go(func() {
				defer func() { <-inFlight }()
				if a.solves {
					bots.present(r)
				}
				response, err := client.DoContext(ctx, addr, r)
				if err != nil {
					return
				}
				answered.Add(1)
				if a.solves && response.Status == http.StatusTooManyRequests {
					bots.solve(ctx, r.Client, response.Body)
				}
			})
		}
	}
	requests.Wait()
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
