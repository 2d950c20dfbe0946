package main

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"
)

const (
	// patience is when a user gives up.
	patience = 5 * time.Second
	// Users take these shares of the application's time, an eighth together. An
	// expensive request of seconds takes more, since it comes at least once.
	ordinaryLoad, expensiveLoad = 0.10, 0.025
	// The rates a second are bounded, since users and their challenges take the guard's core.
	maxActions, maxNewcomers = 40, 2
	// These are shares of the ordinary actions. The rest are known visitors' pages.
	newcomerShare, callShare, formShare = 0.15, 0.35, 0.08
	// thinkTime is the mean time between a known user's actions, unless the peace is too short for three.
	thinkTime = 6 * time.Second
)

// planner plans every action before the run, so that a slow site gets no fewer.
type planner struct {
	app        *application
	costs      costs
	random     *rand.Rand
	peace, end time.Duration

	users   int
	actions []*action
	// work is the seconds that the actions cost the application.
	work float64
}

// planUsers returns the actions in order, and the share of the application's time that they take.
func planUsers(a *attack, c costs, s settings) ([]*action, float64) {
	app := a.app
	p := &planner{app: app, costs: c, random: rand.New(rand.NewPCG(s.seed, 1)), peace: s.peace, end: s.peace + s.length}
	page := c.mean(app.pages) + c.sum(app.assets)
	mean := callShare*c.mean(app.calls) + formShare*cmp.Or(c.mean(app.forms), page) + (1-callShare-formShare)*page
	rate := min(ordinaryLoad/mean, maxActions)

	visitors := p.planVisitors(rate * (1 - newcomerShare - callShare))
	p.planAPIClients(rate * callShare)
	for _, at := range p.spread(0, p.end, min(rate*newcomerShare, maxNewcomers)) {
		p.add(newBrowser(userAddress(p.newUser())), at, app.pages, app.assets).newcomer = true
	}
	p.planExpensive(visitors, a.expensive, 0, p.peace)
	p.planExpensive(visitors, a.expensive, p.peace, p.end)
	slices.SortStableFunc(p.actions, func(a, b *action) int { return cmp.Compare(a.at, b.at) })
	return p.actions, p.work / p.end.Seconds()
}

func (p *planner) planVisitors(rate float64) (visitors []*client) {
	for _, times := range p.population(rate) {
		visitor := newBrowser(userAddress(p.newUser()))
		visitors = append(visitors, visitor)
		for n, at := range times {
			if n > 0 && p.app.forms != nil && p.random.Float64() < formShare/(1-newcomerShare-callShare) {
				p.add(visitor, at, p.app.forms, nil)
			} else {
				p.add(visitor, at, p.app.pages, p.app.assets)
			}
		}
	}
	return visitors
}

func (p *planner) planAPIClients(rate float64) {
	for _, times := range p.population(rate) {
		program := &client{address: userAddress(p.newUser()), token: fmt.Sprintf("%016x", p.random.Uint64())}
		for _, at := range times {
			p.add(program, at, p.app.calls, nil)
		}
	}
}

// planExpensive has visitors ask for each route at least once in the span. It
// keeps the requests apart, since two snapshots at once are late with no attack.
func (p *planner) planExpensive(visitors []*client, routes []*route, from, to time.Duration) {
	rounds := max(1, int(math.Round(expensiveLoad*(to-from).Seconds()/p.costs.sum(routes))))
	slot := (to - from) / time.Duration(rounds*len(routes))
	for n, r := range slices.Repeat(routes, rounds) {
		at := from + time.Duration((float64(n)+p.random.Float64()/2)*float64(slot))
		p.add(visitors[p.random.IntN(len(visitors))], at, []*route{r}, nil).expensive = true
	}
}

// population returns when each of some known users acts, at that rate together.
func (p *planner) population(rate float64) [][]time.Duration {
	think := min(thinkTime, p.peace/3).Seconds()
	users := make([][]time.Duration, max(1, int(math.Round(rate*think))))
	for i := range users {
		users[i] = p.spread(0, p.end, 1/think)
	}
	return users
}

// spread returns at least one time, each at random within its own part of the span.
func (p *planner) spread(from, to time.Duration, rate float64) []time.Duration {
	times := make([]time.Duration, max(1, int(math.Round(rate*(to-from).Seconds()))))
	for i := range times {
		times[i] = from + time.Duration((float64(i)+p.random.Float64())*float64(to-from)/float64(len(times)))
	}
	return times
}

func (p *planner) newUser() int {
	p.users++
	return p.users
}

// add plans a request for one of the routes, and for all of the assets.
func (p *planner) add(c *client, at time.Duration, routes, assets []*route) *action {
	r := routes[p.random.IntN(len(routes))]
	a := &action{client: c, at: at, first: r.request(p.random.Uint32()), assets: assets}
	p.actions = append(p.actions, a)
	p.work += p.costs[r] + p.costs.sum(assets)
	return a
}
