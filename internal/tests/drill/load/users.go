package load

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"net/netip"
	"time"

	"github.com/ccguard/ccguard/internal/tests/drill/origin"
)

// Kind is a kind of user, or of what a user does.
type Kind string

// The kinds.
const (
	Returning  Kind = "returning"
	Office     Kind = "office"
	Forms      Kind = "forms"
	API        Kind = "api"
	RoamingAPI Kind = "roaming api"
	Webhook    Kind = "webhook"
	Health     Kind = "health check"
	Crawler    Kind = "crawler"
	Exports    Kind = "exports"

	Newcomer Kind = "newcomer"
	Roaming  Kind = "roaming"
	Crowd    Kind = "crowd"

	Scriptless   Kind = "no scripts"
	SearchEngine Kind = "search engine"

	Socket   Kind = "websocket"
	Events   Kind = "event stream"
	Poll     Kind = "long poll"
	Upload   Kind = "upload"
	Download Kind = "download"
)

// The groups of kinds that have targets. A browser at a new address shows the
// guard nothing that it has seen before, so it is among the newcomers.
var (
	knownKinds     = []Kind{Returning, Office, Forms, API, RoamingAPI, Webhook, Health, Crawler, Exports}
	newcomerKinds  = []Kind{Newcomer, Roaming, Crowd}
	longLivedKinds = []Kind{Socket, Events, Poll, Upload, Download}
)

const (
	// patience is when a user gives up, beyond what a long-lived request takes by nature.
	patience  = 5 * time.Second
	solveTime = time.Second
	// Users who are there from the start all act within this time.
	firstAction = 2 * time.Second
	// Of a visitor's actions, these shares are forms; of pages, searches and reports.
	formShare, searchShare, reportShare = 0.12, 0.05, 0.01
	// A roaming user keeps an address for this many actions.
	roamsAfter = 3
	// A visit is this many actions, and one of so many people makes it.
	visitLength, visitors = 6, 20
	// On an idle site users act this many times less often.
	idleFactor   = 8
	uploadBytes  = 64 << 10
	transferTime = 4 * time.Second
)

// habit is how the users of one kind behave.
type habit struct {
	kind Kind
	// share is their part of all users' origin time. It decides how many there
	// are, unless count does.
	share float64
	count int
	// every is the mean time between one user's actions.
	every time.Duration
	// routes are what they ask for. With none, they browse.
	routes []*origin.Route
	// lasts is what an action takes by nature. Such a user has a page open.
	lasts time.Duration
}

var habits = []habit{
	{kind: Returning, share: 0.38, every: 4 * time.Second},
	{kind: Office, share: 0.11, every: 4 * time.Second},
	{kind: Roaming, share: 0.04, every: 4 * time.Second},
	{kind: Newcomer, share: 0.25, every: 4 * time.Second},
	{kind: API, share: 0.12, every: time.Second, routes: callRoutes},
	{kind: RoamingAPI, share: 0.04, every: time.Second, routes: callRoutes},
	{kind: Webhook, share: 0.02, every: 2 * time.Second, routes: []*origin.Route{origin.Webhook}},
	{kind: Crawler, share: 0.03, every: 2 * time.Second, routes: []*origin.Route{origin.Page}},
	{kind: Health, count: 1, every: time.Second, routes: []*origin.Route{origin.Health}},
	{kind: Socket, count: 2, every: 4 * time.Second, routes: []*origin.Route{origin.Socket}, lasts: origin.StreamTime},
	{kind: Events, count: 2, every: 4 * time.Second, routes: []*origin.Route{origin.Events}, lasts: origin.StreamTime},
	{kind: Poll, count: 2, every: 4 * time.Second, routes: []*origin.Route{origin.Poll}, lasts: origin.LongestPoll},
	{kind: Upload, count: 1, every: 4 * time.Second, routes: []*origin.Route{origin.Upload}, lasts: transferTime},
	{kind: Download, count: 1, every: 4 * time.Second, routes: []*origin.Route{origin.Download}, lasts: transferTime},
}

var crowdHabit = habit{kind: Crowd, every: time.Second}

// arrives reports whether every action is another person's.
func (h habit) arrives() bool { return h.kind == Newcomer || h.kind == Crowd || h.kind == Scriptless }

func totalCost(o origin.Spec, routes ...*origin.Route) (seconds float64) {
	for _, route := range routes {
		seconds += o.Cost(route).Seconds()
	}
	return seconds
}

// demand returns how many workers one user keeps busy.
func (h habit) demand(o origin.Spec) float64 {
	page := (1-searchShare-reportShare)*totalCost(o, origin.Page) +
		searchShare*totalCost(o, origin.Search) + reportShare*totalCost(o, origin.Report)
	var action float64
	switch {
	case h.routes != nil:
		action = totalCost(o, h.routes...) / float64(len(h.routes))
	case h.arrives():
		action = page + totalCost(o, parts(firstAssets)...)
	default:
		action = (1-formShare)*(page+totalCost(o, parts(laterAssets)...)) + formShare*totalCost(o, origin.Form)
	}
	return action / h.every.Seconds()
}

// population returns how many users take that share of an origin's capacity.
func (h habit) population(o origin.Spec, share float64) int {
	return max(1, int(math.Round(share*float64(o.Workers)/h.demand(o))))
}

// action is a page load, a form or a call. All are planned before the run, so a
// slow site gets no fewer, and the bare origin gets the same ones.
type action struct {
	kind   Kind
	at     time.Duration
	lasts  time.Duration
	client client
	do     func(context.Context, *client) bool

	// What came of it.
	took     time.Duration
	complete bool
	cost     time.Duration
}

// planner plans the actions of a scenario's users.
type planner struct {
	scenario *Scenario
	random   *rand.Rand
	actions  []*action
	// given counts the addresses given out: ordinary ones, and in each network.
	given, webhooks, crawlers int
}

func planUsers(s *Scenario, seed uint64) []*action {
	p := &planner{scenario: s, random: rand.New(rand.NewPCG(seed, 0))}
	start, end := s.window()
	for _, h := range habits {
		count, leaves := h.count, end+aftermath
		if count == 0 {
			count = h.population(s.Origin, h.share*s.usersLoad())
		}
		if h.lasts > 0 {
			leaves = end
		}
		if s.idle {
			count, h.every = 1, idleFactor*h.every
		}
		if s.Origin.HeldByClients && (h.kind == Upload || h.kind == Download) {
			h.every *= visitors // each takes a thread
		}
		for range count {
			first := firstAction
			if h.arrives() {
				first = h.every
			}
			p.user(h, p.upTo(min(first, h.every)), leaves)
		}
		if h.count == 0 {
			for range count * s.joiners {
				p.user(h, start+p.upTo(end-start), leaves)
			}
		}
	}
	if s.crowd > 0 {
		for range crowdHabit.population(s.Origin, s.crowd) {
			p.user(crowdHabit, start+p.upTo(crowdHabit.every), start+cmp.Or(s.lineUp, end-start))
		}
	}
	p.planRoom()
	if s.exports != nil {
		cost := s.Origin.Cost(s.exports)
		h := habit{kind: Exports, every: 30 * cost, routes: routes(s.exports), lasts: cost}
		if s.exporters == 0 {
			planned := len(p.actions)
			p.user(h, 0, end)
			for _, a := range p.actions[planned:] { // it is the first returning user
				a.client.address, a.client.jar = p.actions[0].client.address, p.actions[0].client.jar
			}
			return p.actions
		}
		h.kind, h.every = Newcomer, time.Second
		p.user(h, 0, end)
		for range s.exporters - 1 {
			p.user(h, start+p.upTo(h.every), end)
		}
	}
	return p.actions
}

func (p *planner) upTo(d time.Duration) time.Duration {
	return time.Duration(p.random.Int64N(int64(d)))
}

func (p *planner) address(kind Kind) netip.Addr {
	switch kind {
	case Health:
		return netip.Addr{}
	case Office:
		return userAddress(0)
	case SearchEngine:
		return inNetwork(searchEngineNetwork, p.random.IntN(searchEngineHosts))
	case Webhook:
		p.webhooks++
		return inNetwork(webhookNetwork, p.webhooks)
	case Crawler:
		p.crawlers++
		return inNetwork(crawlerNetwork, p.crawlers)
	}
	p.given++
	return userAddress(p.given)
}

func (p *planner) newClient(h habit) client {
	c := client{address: p.address(h.kind)}
	switch {
	case h.routes == nil || h.lasts > 0 && !h.arrives():
		c.jar, c.solves, c.solveTime = &jar{}, true, solveTime
	case h.kind == API || h.kind == RoamingAPI:
		c.token = newToken(p.random)
	case h.kind == SearchEngine:
		c.agent = searchEngineAgent
	}
	return c
}

func newToken(random *rand.Rand) string { return fmt.Sprintf("%016x", random.Uint64()) }

func (p *planner) user(h habit, joins, leaves time.Duration) {
	c := p.newClient(h)
	var regulars [visitors]*client
	for n, at := 0, joins; at < leaves; n, at = n+1, at+h.every/2+p.upTo(h.every) {
		switch {
		case h.arrives() || h.kind == Webhook || h.kind == Crawler || h.kind == SearchEngine:
			c = p.newClient(h)
		case (h.kind == Roaming || h.kind == RoamingAPI) && n%roamsAfter == 0:
			c.address = p.address(h.kind)
		case p.scenario.visits && !p.scenario.idle && (h.kind == Returning || h.kind == API) && n%visitLength == 0:
			turn := &regulars[n/visitLength%visitors]
			if *turn == nil {
				*turn = new(p.newClient(h))
			}
			c = **turn
		}
		if night := math.Cos(math.Pi * float64(at) / float64(day)); p.scenario.daily && h.count == 0 && p.random.Float64() < 0.9*night*night {
			continue
		}
		c.random = rand.New(rand.NewPCG(p.random.Uint64(), 0))
		a := &action{kind: h.kind, at: at, lasts: h.lasts, client: c}
		switch {
		case h.lasts > 0 && n == 0 && !h.arrives():
			a.kind, a.lasts, a.do = Returning, 0, browse(laterAssets)
		case h.routes != nil:
			a.do = ask(h.routes[n%len(h.routes)])
		case h.arrives():
			a.do = browse(firstAssets)
		case h.kind != Roaming && p.random.Float64() < formShare:
			a.kind, a.do = Forms, ask(origin.Form)
		default:
			a.do = browse(laterAssets)
		}
		p.actions = append(p.actions, a)
	}
}

func browse(assets int) func(context.Context, *client) bool {
	return func(ctx context.Context, c *client) bool {
		page := origin.Page
		if draw := c.random.Float64(); draw < reportShare {
			page = origin.Report
		} else if draw < reportShare+searchShare {
			page = origin.Search
		}
		return c.loadPage(ctx, c.call(page), assets)
	}
}

func ask(route *origin.Route) func(context.Context, *client) bool {
	return func(ctx context.Context, c *client) bool {
		k := c.call(route)
		switch route {
		case origin.Upload:
			k.length, k.sendTime = uploadBytes, transferTime
		case origin.Download:
			k.readTime = transferTime
		}
		return c.fetch(ctx, k)
	}
}
