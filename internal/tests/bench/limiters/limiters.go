package main

import (
	"context"
	"log"
	"net/netip"
	"sync"
	"time"

	"github.com/go-chi/httprate"
	"github.com/sethvargo/go-limiter/memorystore"
	"golang.org/x/time/rate"

	"github.com/ccguard/ccguard/core"
)

// A client is one address in the form that each limiter takes, made before any
// timing. Clients lie in memory in the order of their use, text included, so
// that no limiter pays a cache miss for its input.
type client struct {
	addr netip.Addr
	text string
}

// A limiter makes a decision function for a limit per minute, and one that frees it.
type limiter struct {
	name string
	open func(limit int) (allow func(*client) bool, done func())
}

var ours = []limiter{
	{"sliding_window", func(limit int) (func(*client) bool, func()) {
		return guarded(0, core.Rule{Name: "r", Limit: core.SlidingWindow(limit, time.Minute)}), func() {}
	}},
	{"token_bucket", func(limit int) (func(*client) bool, func()) {
		return guarded(0, core.Rule{Name: "r", Limit: core.TokenBucket(limit, time.Minute, limit)}), func() {}
	}},
}

// guarded takes a memory ceiling, or 0 for the default.
func guarded(memory int64, rules ...core.Rule) func(*client) bool {
	g := must(core.New(core.Policy{Rules: rules, Memory: memory}))
	return func(c *client) bool { return g.DecideAddr(c.addr).Allowed() }
}

var peers = []limiter{{"go-limiter", goLimiter}, {"httprate", httpRate}, {"x/time/rate", timeRate}}

func goLimiter(limit int) (func(*client) bool, func()) {
	ctx := context.Background()
	store := must(memorystore.New(&memorystore.Config{Tokens: uint64(limit), Interval: time.Minute}))
	return func(c *client) bool {
		_, _, _, ok, _ := store.Take(ctx, c.text)
		return ok
	}, func() { _ = store.Close(ctx) }
}

// httpRate makes the calls behind httprate's middleware, but spares it the response headers.
func httpRate(limit int) (func(*client) bool, func()) {
	counter := httprate.NewLocalLimitCounter(time.Minute)
	var mu sync.Mutex
	return func(c *client) bool {
		now := time.Now().UTC()
		window := now.Truncate(time.Minute)
		mu.Lock()
		defer mu.Unlock()
		current, previous, _ := counter.Get(c.text, window, window.Add(-time.Minute))
		if float64(previous)*float64(time.Minute-now.Sub(window))/float64(time.Minute)+float64(current) >= float64(limit) {
			return false
		}
		return counter.IncrementBy(c.text, window, 1) == nil
	}, func() {}
}

func timeRate(limit int) (func(*client) bool, func()) {
	limiters := map[string]*rate.Limiter{}
	var mu sync.Mutex
	return func(c *client) bool {
		mu.Lock()
		l := limiters[c.text]
		if l == nil {
			l = rate.NewLimiter(rate.Limit(limit)/60, limit)
			limiters[c.text] = l
		}
		mu.Unlock()
		return l.Allow()
	}, func() {}
}

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}
