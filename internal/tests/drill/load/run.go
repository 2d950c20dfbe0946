package load

import (
	"cmp"
	"context"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/ccguard/ccguard/internal/tests/drill/origin"
)

const (
	// A request that leaves this long after it was due was not sent as planned.
	latestSend = 500 * time.Millisecond
	// recovery is how long after the event the guard may still refuse users.
	recovery = 5 * time.Second
	// edge is a usual window of a rate.
	edge = 2 * time.Second
)

// run is a scenario being played. Its times count from began.
type run struct {
	scenario *Scenario
	site     Site
	origin   *origin.Origin
	began    time.Time
	actions  []*action
	botJars  []jar
	// The guard was being restarted between these times.
	downFrom, downUntil time.Duration

	mu      sync.Mutex
	seconds []second
	// Bots' and users' actions that were planned, and that were sent in time.
	bots, users Tally
}

// second is what happened to the requests that were sent in one second.
type second struct {
	refused, held        int // of users'
	botsSent, botsServed int
	// At its end:
	pending int
	note    string
}

// Run plays the scenario against a site, whose origin must be o.
func (s *Scenario) Run(site Site, o *origin.Origin, seed uint64) *Result {
	r := &run{scenario: s, site: site, origin: o, actions: planUsers(s, seed), seconds: make([]second, s.Duration()/time.Second)}
	r.began = time.Now()
	if s.behaving != nil {
		r.botJars = make([]jar, s.behaving.bots)
	}
	for _, f := range s.floods {
		r.botJars = make([]jar, max(len(r.botJars), f.bots))
		if f.pulses { // half of each pulse falls on either side of a window's edge
			r.began = r.began.Truncate(edge).Add(2*edge - pulseTime/2)
		}
	}
	start, end := s.window()
	var all sync.WaitGroup
	for i, f := range s.floods {
		all.Go(func() { f.run(r, rand.New(rand.NewPCG(seed, uint64(2+i))), start, end) })
	}
	if s.behaving != nil {
		all.Go(func() { s.behaving.run(r, rand.New(rand.NewPCG(seed, 1)), s.behavingFrom, start) })
	}
	all.Go(r.disturb)
	all.Go(r.watch)
	slices.SortStableFunc(r.actions, func(a, b *action) int { return cmp.Compare(a.at, b.at) })
	for _, a := range r.actions {
		r.sleepUntil(a.at)
		all.Go(func() { r.act(a) })
	}
	all.Wait()
	return r.result()
}

func (r *run) now() time.Duration          { return time.Since(r.began) }
func (r *run) sleepUntil(at time.Duration) { time.Sleep(at - r.now()) }

// disturb does what the scenario has happen to the origin or the guard.
func (r *run) disturb() {
	s := r.scenario
	start, end := s.window()
	r.sleepUntil(start)
	switch {
	case s.slowdown > 0:
		r.origin.SetSlowdown(s.slowdown)
		r.sleepUntil(end)
		r.origin.SetSlowdown(1)
	case s.outage > 0:
		r.origin.SetFailing(true)
		r.sleepUntil(start + s.outage)
		r.origin.SetFailing(false)
	case s.flush > 0:
		r.origin.SetFlushed(true)
		r.sleepUntil(start + s.flush)
		r.origin.SetFlushed(false)
	case s.pauseEvery > 0:
		for at := start; at < end; at += s.pauseEvery {
			r.sleepUntil(at)
			r.origin.Pause(s.pause)
		}
	case s.restart != 0:
		r.sleepUntil(start + restartAfter)
		r.origin.Pause(s.pause)
		r.downFrom = r.now()
		r.site.Restart(s.restart == withState)
		r.downUntil = r.now()
	}
}

func (r *run) watch() {
	for i := range r.seconds {
		r.sleepUntil(time.Duration(i+1) * time.Second)
		r.seconds[i].pending, r.seconds[i].note = r.origin.Pending(), r.site.Note()
	}
}

// secondOf needs mu.
func (r *run) secondOf(response *Response) *second {
	return &r.seconds[min(max(0, int(response.Sent.Sub(r.began)/time.Second)), len(r.seconds)-1)]
}

func (r *run) sentInTime(response *Response, due time.Duration) bool {
	return !response.Sent.IsZero() && response.Sent.Sub(r.began) <= due+latestSend
}

func (r *run) act(a *action) {
	ctx, cancel := context.WithDeadline(context.Background(), r.began.Add(a.at+a.lasts+patience))
	defer cancel()
	first := true
	a.client.site = r.site
	a.client.observe = func(response *Response) {
		arrived, cost := origin.Receipt(response.Header)
		r.mu.Lock()
		defer r.mu.Unlock()
		if first {
			first = false
			r.users.add(r.sentInTime(response, a.at))
		}
		a.cost += cost
		if response.refused() {
			r.secondOf(response).refused++
		} else if cost > 0 && a.kind != Upload && arrived.Sub(response.Sent)-response.Buffering > r.site.Latency() {
			r.secondOf(response).held++
		}
	}
	a.complete = a.do(ctx, &a.client)
	a.took = r.now() - a.at
}

// observeBot returns the observer of a bot's action that is due at that time.
func (r *run) observeBot(due time.Duration) func(*Response) {
	first := true
	return func(response *Response) {
		r.mu.Lock()
		defer r.mu.Unlock()
		if start, _ := r.scenario.window(); first && due >= start {
			first = false
			r.bots.add(r.sentInTime(response, due))
		}
		if !response.Sent.IsZero() {
			s := r.secondOf(response)
			s.botsSent++
			if response.Status == http.StatusOK {
				s.botsServed++
			}
		}
	}
}
