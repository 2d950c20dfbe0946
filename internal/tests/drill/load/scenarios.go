package load

import (
	"cmp"
	"slices"
	"time"

	"github.com/ccguard/ccguard/internal/tests/drill/origin"
)

// A scenario is peace, an event, and its aftermath.
const (
	// usualPeace lets every returning user be seen over ten seconds.
	usualPeace  = 18 * time.Second
	usualLength = 24 * time.Second
	aftermath   = 8 * time.Second
	// usualLoad is the share of the origin's capacity that users take in peace.
	usualLoad = 0.27
	// restartAfter is how far into an attack the guard is restarted.
	restartAfter = 4*time.Second + time.Millisecond
)

// Scenario is an origin, its users, and what happens to them.
type Scenario struct {
	Name   string
	Origin origin.Spec
	// Long marks those that are only played on request. SimulatedOnly ones are not played through real proxies.
	Long, SimulatedOnly bool
	// Recipe, if set, is the file in testdata/examples that the scenario is meant for. It needs RecipeFiles.
	Recipe string
	// SearchEngine adds a crawler that only DNS vouches for. It needs SearchEngineHosts.
	SearchEngine bool

	// Each of these three has a usual value.
	peace, length time.Duration
	load          float64

	floods []flood
	// behaving is what the bots do in peace, from behavingFrom on.
	behaving     *flood
	behavingFrom time.Duration
	restart      restart
	// crowd is the load of newcomers, as a multiple of capacity.
	crowd float64
	// joiners is how many users join for each that was there.
	joiners       int
	slowdown      int
	outage, flush time.Duration
	// The origin stops for pause in every pauseEvery, or at the restart.
	pause, pauseEvery time.Duration

	// visits has users come and go. daily has them rise and fall over a day, and idle leaves one of each kind, who acts seldom.
	visits, daily, idle bool
	// exports is an expensive route that a user asks for now and then. In the event, exporters strangers do so for each time before it.
	exports   *origin.Route
	exporters int

	// lineUp, if set, is how long the crowd keeps arriving. Newcomers then wait for as long as it takes.
	lineUp time.Duration
	// scriptless adds newcomers without JavaScript.
	scriptless bool

	// manySolvers lowers the newcomers' target.
	manySolvers bool
}

type restart int

const (
	withState restart = iota + 1
	withoutState
)

func pool(workers int) origin.Spec { return origin.Spec{Workers: workers} }
func cpu(workers int) origin.Spec  { return origin.Spec{Workers: workers, SharesCPU: true} }

func routes(r ...*origin.Route) []*origin.Route { return r }

var (
	pages      = routes(origin.Page)
	searches   = routes(origin.Search)
	everyRoute = routes(origin.Page, origin.Search, origin.Report, origin.Commit, origin.Form, origin.List, origin.Item, origin.Style, origin.Health, origin.Poll)
	// mostlyPages is for floods that, in pages alone, would saturate Envoy's worker before the origin.
	mostlyPages = append(slices.Repeat(pages, 5), origin.Search)
)

// tenfold is an attack at ten times the capacity.
func tenfold(f flood) []flood {
	f.load = 10
	return []flood{f}
}

// Scenarios lists the drill.
var Scenarios = slices.Concat(sudden, realLife, waitingRoom)

// sudden is events of seconds, on plain origins.
var sudden = []*Scenario{
	{Name: "peace, small", Origin: pool(2)},
	{Name: "peace", Origin: cpu(8)},
	{Name: "peace, large", Origin: pool(64)},
	{Name: "growth", Origin: pool(2), joiners: 2, length: 3 * time.Minute},
	{Name: "slow origin", Origin: pool(8), slowdown: 6, load: 0.13},
	{Name: "slow origin, overloaded", Origin: cpu(8), slowdown: 6},
	{Name: "failing origin", Origin: pool(8), outage: 10 * time.Second},
	{Name: "crowd", Origin: pool(8), crowd: 3},
	{Name: "crowd, large", Origin: cpu(64), crowd: 3},

	{Name: "flood", Origin: pool(8), floods: tenfold(flood{bots: 5, routes: pages})},
	{Name: "hundredfold flood", Origin: pool(2), floods: []flood{{load: 100, bots: 1000, routes: mostlyPages}}},
	{Name: "pulse", Origin: pool(8), floods: tenfold(flood{bots: 101, routes: pages, pulses: true})},
	{Name: "slow botnet", Origin: cpu(8), floods: tenfold(flood{bots: 10_000, routes: pages})},
	{Name: "guessing and scanning", Origin: pool(2), floods: tenfold(flood{bots: 60, routes: routes(origin.BadLogin, origin.Missing)})},
	{Name: "churn", Origin: cpu(2), floods: tenfold(flood{routes: pages})},
	{Name: "crawler", Origin: pool(8), floods: tenfold(flood{bots: 22, routes: routes(origin.Commit)})},

	{Name: "AI scrapers", Origin: pool(8), Recipe: "recipes/scrapers.conf", floods: []flood{
		{load: 3, bots: 2000, routes: routes(origin.Commit), edit: nameAScraper},
		{load: 3, bots: 2000, routes: routes(origin.Commit), edit: rentAServer},
		{load: 4, bots: 2000, routes: routes(origin.Commit), passes: keepPasses},
	}},

	{Name: "search", Origin: pool(8), floods: tenfold(flood{bots: 2000, routes: searches})},
	{Name: "search as an asset", Origin: cpu(8), floods: tenfold(flood{bots: 2000, routes: searches, edit: nameAnAsset})},
	{Name: "search at random paths", Origin: pool(64), floods: tenfold(flood{bots: 2000, routes: searches, edit: randomPath})},
	{Name: "search as a cheap call", Origin: pool(8), floods: tenfold(flood{bots: 2000, routes: searches, edit: passForACall})},
	{Name: "search as a cheap call, small", Origin: pool(2), floods: tenfold(flood{bots: 2000, routes: searches, edit: passForACall})},
	{Name: "hundredfold, as a cheap call", Origin: pool(2), floods: []flood{{load: 100, bots: 2000, routes: searches, edit: passForACall}}},
	{Name: "pages and expensive calls", Origin: pool(8), floods: []flood{
		{load: 2, bots: 1000, routes: pages, passes: keepPasses},
		{load: 8, bots: 1000, routes: searches, passes: keepPasses, edit: passForACall},
	}},
	{Name: "search at a busy origin", Origin: pool(8), load: 0.6, floods: tenfold(flood{bots: 2000, routes: searches})},
	{Name: "search at a slow origin", Origin: pool(8), load: 0.13, slowdown: 3, floods: tenfold(flood{bots: 2000, routes: searches})},
	{Name: "cheap, then expensive", Origin: pool(8), floods: []flood{
		{load: 0.15, bots: 2000, routes: assetRoutes},
		{load: 10, bots: 2000, routes: routes(origin.Report), delay: usualLength / 2},
	}},
	{Name: "every route", Origin: pool(2), floods: tenfold(flood{bots: 2000, routes: everyRoute})},
	{Name: "creeping", Origin: pool(8), length: 3 * time.Minute, floods: []flood{{load: 3, bots: 2000, routes: searches, creeps: true}}},
	{Name: "random tokens", Origin: pool(2), floods: tenfold(flood{bots: 10_000, routes: callRoutes, edit: randomToken})},
	{Name: "cheap requests", Origin: pool(2), floods: tenfold(flood{bots: 2000, routes: append(parts(3), origin.Page), passes: keepPasses})},
	{Name: "whole pages", Origin: cpu(8), floods: tenfold(flood{bots: 2000, routes: pages, wholePages: true, passes: keepPasses})},

	{Name: "200 solvers", Origin: cpu(2), floods: tenfold(flood{bots: 200, routes: searches, passes: keepPasses})},
	{Name: "1,000 solvers", Origin: pool(8), floods: tenfold(flood{bots: 1000, routes: searches, passes: keepPasses})},
	{Name: "1,000 solvers, dropping", Origin: cpu(8), floods: tenfold(flood{bots: 1000, routes: searches, passes: dropPasses})},
	{Name: "10,000 solvers", Origin: pool(8), manySolvers: true, floods: tenfold(flood{bots: 10_000, routes: mostlyPages, passes: keepPasses})},
	{Name: "10,000 solvers, large", Origin: cpu(64), manySolvers: true, floods: tenfold(flood{bots: 10_000, routes: searches, passes: keepPasses})},
	{Name: "10,000 solvers, dropping", Origin: pool(2), manySolvers: true, floods: tenfold(flood{bots: 10_000, routes: pages, passes: dropPasses})},

	{
		Name: "40 behave first", Origin: pool(8),
		behaving: &flood{load: 0.1, bots: 40, routes: pages, wholePages: true, passes: keepPasses},
		floods:   tenfold(flood{bots: 40, routes: searches, passes: keepPasses}),
	},
	{
		Name: "300 behave first, then pages", Origin: pool(2), peace: 60 * time.Second,
		behaving: &flood{load: 0.3, bots: 300, routes: pages, passes: keepPasses},
		floods:   tenfold(flood{bots: 300, routes: pages, passes: keepPasses}),
	},
	{
		Name: "300 behave first", Origin: cpu(8), peace: 30 * time.Second,
		behaving: &flood{load: 0.3, bots: 300, routes: pages, wholePages: true, passes: keepPasses},
		floods:   tenfold(flood{bots: 300, routes: searches, passes: keepPasses}),
	},
	{
		Name: "2,000 behave first", Origin: pool(8), peace: 90 * time.Second, behavingFrom: usualPeace,
		behaving: &flood{load: 0.3, bots: 2000, routes: pages, passes: keepPasses},
		floods:   tenfold(flood{bots: 2000, routes: searches, passes: keepPasses}),
	},
	{
		Name: "3,000 fetch assets first", Origin: pool(64), peace: 30 * time.Second,
		behaving: &flood{load: 0.08, bots: 3000, routes: assetRoutes},
		floods:   tenfold(flood{bots: 3000, routes: searches, passes: keepPasses}),
	},

	{Name: "hanging up", Origin: pool(8), floods: tenfold(flood{bots: 2000, routes: searches, hangUp: 50 * time.Millisecond})},
	{Name: "hanging up, as a cheap call", Origin: pool(2), floods: tenfold(flood{bots: 2000, routes: searches, edit: passForACall, hangUp: 30 * time.Millisecond})},
	{Name: "sending slowly", Origin: pool(8), floods: tenfold(flood{bots: 2000, routes: searches, edit: sendSlowly})},
	{Name: "reading slowly", Origin: pool(2), floods: []flood{
		{load: 10, bots: 200, routes: routes(origin.Export), edit: readSlowly},
		{load: 0.025, bots: 200, routes: routes(origin.Download), edit: readSlowly},
	}},
	{Name: "reserved path", Origin: pool(2), floods: tenfold(flood{bots: 2000, routes: routes(origin.Webhook), edit: noBrowser})},
	{Name: "restart", Origin: pool(8), restart: withState, floods: tenfold(flood{bots: 2000, routes: searches})},
	{Name: "first start", Origin: pool(8), restart: withoutState, floods: tenfold(flood{bots: 2000, routes: searches})},
	{Name: "first start, at a queue", Origin: pool(8), SimulatedOnly: true, restart: withoutState, pause: time.Second, floods: tenfold(flood{bots: 2000, routes: searches})},

	{Name: "ten minutes", Origin: pool(8), Long: true, length: 10 * time.Minute, floods: tenfold(flood{bots: 1000, routes: searches, passes: keepPasses})},
}

// window returns when the event starts and ends.
func (s *Scenario) window() (start, end time.Duration) {
	start = cmp.Or(s.peace, usualPeace)
	return start, start + cmp.Or(s.length, usualLength)
}

func (s *Scenario) usersLoad() float64 { return cmp.Or(s.load, usualLoad) }

// Duration returns about how long the scenario runs.
func (s *Scenario) Duration() time.Duration {
	_, end := s.window()
	return end + aftermath
}

// Overloads reports whether there is an attack or a crowd. Otherwise the
// targets are relative to the bare origin.
func (s *Scenario) Overloads() bool { return s.floods != nil || s.crowd > 1 }

// Restarts reports whether the guard is killed and started again.
func (s *Scenario) Restarts() bool { return s.restart != 0 }

// Peaceful reports whether nothing happens at all.
func (s *Scenario) Peaceful() bool {
	return !s.Overloads() && s.joiners == 0 && s.slowdown == 0 && s.outage == 0 && !s.SimulatedOnly
}

// Rate estimates the load on a proxy at a time of the run, in flood requests a second.
func (s *Scenario) Rate(at time.Duration) float64 {
	// A user's request costs the origin about this share of a page. It costs a
	// proxy as much as this many of a flood's, which come in batches.
	const perPage, weight = 0.35, 3.5
	users := func(load float64) float64 {
		return weight * load * float64(s.Origin.Workers) / (perPage * totalCost(s.Origin, origin.Page))
	}
	rate := users(s.usersLoad())
	switch start, end := s.window(); {
	case at < start && s.behaving != nil:
		rate += users(s.behaving.load)
	case at >= start && at < end:
		rate = users(max(s.usersLoad()*float64(1+s.joiners), min(2, s.crowd))) // those who wait ask again
		for _, f := range s.floods {
			// Trials start a second or so off their plan.
			if f.pulses && (at-start+pulseTime)%pulsePeriod >= 4*pulseTime {
				continue
			}
			rate += f.rate(s.Origin)
			if f.passes != neverSolve {
				rate += f.rate(s.Origin) / 2
			}
			if f.waits { // each comes back about twice
				rate += 2 * f.rate(s.Origin)
			}
		}
	}
	return rate
}
