package main

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"
)

const (
	// overload is what a flood asks for, as a multiple of the capacity.
	overload    = 5
	bots        = 5000
	botPatience = 30 * time.Second

	slowBodies = 30
	// A slow body declares the length of an ordinary form, and would take minutes over it.
	slowLength, slowPause = 1000, 500 * time.Millisecond
)

// attack is done by bots that look like browsers, but solve no challenge.
type attack struct {
	name string
	app  *application
	// expensive is what users ask for now and then, and a flood in turn.
	expensive []*route
	// slowForm, if set, is sent slowly in place of a flood.
	slowForm *route
}

var attacks = []*attack{
	{name: "WordPress searches", app: wordpress, expensive: []*route{wordpressSearch}},
	{name: "WordPress slow bodies", app: wordpress, expensive: []*route{wordpressSearch}, slowForm: wordpressComment},
	{name: "cgit large diffs", app: cgit, expensive: []*route{cgitDiff}},
	{name: "cgit mixture", app: cgit, expensive: []*route{cgitBlame, cgitLog, cgitDiff, cgitSnapshot}},
	{name: "cgit snapshots", app: cgit, expensive: []*route{cgitSnapshot}},
	{name: "gunicorn exports", app: gunicorn, expensive: []*route{gunicornExport}},
	{name: "gunicorn slow bodies", app: gunicorn, expensive: []*route{gunicornExport}, slowForm: gunicornNote},
	{name: "React searches", app: react, expensive: []*route{reactSearch}},
}

func (a *attack) rate(c costs) float64 { return overload / c.mean(a.expensive) }

func (a *attack) describe(c costs) string {
	if a.slowForm != nil {
		return fmt.Sprint(slowBodies, " at once")
	}
	return fmt.Sprintf("%.1f/s", a.rate(c))
}

// botRequest is what came of a bot's request.
type botRequest struct {
	sent            time.Time
	refused, served bool
}

// botnet is an attack in progress.
type botnet struct {
	site    *site
	running sync.WaitGroup

	mu       sync.Mutex
	random   *rand.Rand
	requests []botRequest
}

// run attacks until ctx ends.
func (a *attack) run(ctx context.Context, s *site, c costs, seed uint64) []botRequest {
	b := &botnet{site: s, random: rand.New(rand.NewPCG(seed, 2))}
	if a.slowForm != nil {
		b.sendSlowly(ctx, a.slowForm)
	} else {
		b.flood(ctx, a.expensive, time.Duration(float64(time.Second)/a.rate(c)))
	}
	b.running.Wait()
	return b.requests
}

// flood keeps to its rate, whatever the answers are.
func (b *botnet) flood(ctx context.Context, routes []*route, every time.Duration) {
	for n, next := 0, time.Now(); sleepUntil(ctx, next); n, next = n+1, next.Add(every) {
		b.running.Go(func() {
			ctx, cancel := context.WithTimeout(ctx, botPatience)
			defer cancel()
			b.ask(ctx, routes[n%len(routes)])
		})
	}
}

// sendSlowly replaces each request that ends with another bot's.
func (b *botnet) sendSlowly(ctx context.Context, form *route) {
	for range slowBodies {
		b.running.Go(func() {
			for next := time.Now(); sleepUntil(ctx, next); {
				next = time.Now().Add(slowPause)
				b.ask(ctx, form)
			}
		})
	}
}

func (b *botnet) ask(ctx context.Context, r *route) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	b.mu.Lock()
	bot, request := newBrowser(botAddress(b.random.IntN(bots))), r.request(b.random.Uint32())
	b.mu.Unlock()
	result := botRequest{sent: time.Now()}
	if response, err := bot.open(ctx, b.site, request, slowBody{ctx}, slowLength); err == nil {
		_, err = io.Copy(io.Discard, response.Body)
		response.Body.Close()
		result.refused = answer{status: response.StatusCode}.refused()
		result.served = err == nil && response.StatusCode == http.StatusOK
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.requests = append(b.requests, result)
}

// slowBody gives a byte at a time.
type slowBody struct{ ctx context.Context }

func (s slowBody) Read(p []byte) (int, error) {
	if !sleepUntil(s.ctx, time.Now().Add(slowPause)) {
		return 0, s.ctx.Err()
	}
	return copy(p, "a"), nil
}
