package main

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"
)

const (
	// A route is asked for, one request at a time, until either bound is reached.
	measureFor, measureCount = time.Second, 15
	// warmUps fill the caches and compile the code of each worker.
	warmUps = 8
	// measurePatience is long, because a busy machine is not a failure.
	measurePatience = 2 * time.Minute
)

// costs holds the seconds that the bare application takes over each route. It
// has one core, so its capacity for a route is the inverse.
type costs map[*route]float64

func (c costs) sum(routes []*route) (seconds float64) {
	for _, r := range routes {
		seconds += c[r]
	}
	return seconds
}

func (c costs) mean(routes []*route) float64 { return c.sum(routes) / float64(max(1, len(routes))) }

// measure warms the application up, and adds the routes that c lacks. It keeps
// the others, so that every door gets the same load.
func (c costs) measure(ctx context.Context, s *site, a *attack) error {
	random := rand.New(rand.NewPCG(0, 0))
	user := newBrowser(userAddress(0))
	ask := func(r *route) error {
		ctx, cancel := context.WithTimeout(ctx, measurePatience)
		defer cancel()
		r = r.request(random.Uint32())
		return r.check(user.send(ctx, s, r))
	}
	ordinary := a.app.ordinaryRoutes()
	for _, r := range slices.Repeat(ordinary, warmUps) {
		if err := ask(r); err != nil {
			return err
		}
	}
	for _, r := range slices.Concat(ordinary, a.expensive) {
		if c[r] > 0 {
			continue
		}
		var times []time.Duration
		for first := time.Now(); time.Since(first) < measureFor && len(times) < measureCount; {
			sent := time.Now()
			if err := ask(r); err != nil {
				return err
			}
			times = append(times, time.Since(sent))
		}
		c[r] = median(times).Seconds()
	}
	return nil
}

// median returns the lower one of an even number, and 0 of none.
func median(times []time.Duration) time.Duration {
	if len(times) == 0 {
		return 0
	}
	return slices.Sorted(slices.Values(times))[(len(times)-1)/2]
}
