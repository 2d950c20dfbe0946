package load

import (
	"context"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"

	"github.com/ccguard/ccguard/internal/tests/drill/origin"
)

const (
	// tick is the shortest sleep between a flood's requests. Those due meanwhile
	// go together, which costs the machine far less.
	tick = 10 * time.Millisecond
	// A pulse lasts pulseTime in every pulsePeriod.
	pulseTime, pulsePeriod = time.Second, 10 * time.Second
)

// passes is what bots do about a challenge.
type passes int

const (
	neverSolve passes = iota
	keepPasses
	dropPasses // each is used once
)

// flood sends at its rate whatever the answers are, or however late. A bot
// solves a challenge in no time, and asks again on top of that rate.
type flood struct {
	// load is the origin time that it asks for, as a multiple of capacity.
	load float64
	// bots take turns. With none, every request has a new address.
	bots   int
	routes []*origin.Route
	passes passes
	// wholePages has each page followed by its assets and calls.
	wholePages bool
	pulses     bool
	// waits has each bot that is refused a page come back when it is told to, until it is served.
	waits bool
	// creeps has the load rise evenly from nothing.
	creeps bool
	// delay is how long after the others the flood starts.
	delay time.Duration
	// hangUp, if set, is how long a bot waits for an answer.
	hangUp time.Duration
	// edit changes a bot, or the request that it is about to make.
	edit func(*client, *call)
}

// rate returns how many times a second the flood asks, not counting what follows a page.
func (f *flood) rate(o origin.Spec) float64 {
	cost := totalCost(o, f.routes...) / float64(len(f.routes))
	if f.wholePages {
		cost += totalCost(o, parts(laterAssets)...)
	}
	return f.load * float64(o.Workers) / cost
}

type attackKey struct{}

// IsAttack reports whether the context is that of an attack's request.
func IsAttack(ctx context.Context) bool { return ctx.Value(attackKey{}) == true }

// run floods between two times of the run. Then every bot hangs up.
func (f *flood) run(r *run, random *rand.Rand, from, until time.Duration) {
	ctx, cancel := context.WithDeadline(context.WithValue(context.Background(), attackKey{}, f != r.scenario.behaving), r.began.Add(until))
	defer cancel()
	var bots sync.WaitGroup
	gap := float64(time.Second) / f.rate(r.scenario.Origin)
	for n, at := 0, from+f.delay; ; n++ {
		at += time.Duration(gap * random.ExpFloat64())
		if f.pulses && (at-from)%pulsePeriod >= pulseTime {
			at += pulsePeriod - pulseTime
		}
		if at >= until {
			break
		}
		if f.creeps && random.Int64N(int64(until-from)) > int64(at-from) {
			continue
		}
		if early := at - r.now(); early > 0 {
			time.Sleep(max(early, tick))
		}
		c := &client{
			site: r.site, random: rand.New(rand.NewPCG(random.Uint64(), 0)),
			jar: &jar{}, solves: f.passes != neverSolve, observe: r.observeBot(at),
		}
		if f.bots == 0 {
			c.address = churningAddress(n)
		} else if c.address = botAddress(n % f.bots); f.passes != dropPasses {
			c.jar = &r.botJars[n%f.bots]
		}
		if f.waits {
			c.waiter = new(waiter)
		}
		bots.Go(func() { f.ask(ctx, c) })
	}
	bots.Wait()
}

func (f *flood) ask(ctx context.Context, c *client) {
	k := c.call(f.routes[c.random.IntN(len(f.routes))])
	// To look like a script's call is the best that a bot can do if it cannot solve.
	if !c.solves && !f.waits && c.random.IntN(2) == 0 {
		k.navigates = false
	}
	if f.edit != nil {
		f.edit(c, &k)
	}
	if f.hangUp > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, f.hangUp)
		defer cancel()
	}
	if f.wholePages {
		c.loadPage(ctx, k, laterAssets)
	} else {
		c.fetch(ctx, k)
	}
}

// The edits.

// nameAnAsset puts the search under the path of the site's real assets, or one like it.
func nameAnAsset(c *client, k *call) {
	query := k.target[len("/search"):]
	if c.random.IntN(2) == 0 {
		k.target = c.call(origin.Style).target + query
	} else {
		k.target = "/search/all.css" + query
	}
	k.navigates = false
}

// passForACall gives the search the path and the shape of a cheap call.
func passForACall(_ *client, k *call) {
	k.target, k.navigates = "/api/orders"+k.target[len("/search"):], false
}

func randomPath(c *client, k *call) {
	word := func() string {
		letters := make([]byte, 6)
		for i := range letters {
			letters[i] = 'a' + byte(c.random.IntN(26))
		}
		return string(letters)
	}
	k.target = "/" + word() + "/" + word() + k.target[len("/search"):]
}

func randomToken(c *client, _ *call) { c.jar, c.token = nil, newToken(c.random) }

func noBrowser(c *client, _ *call) { c.jar = nil }

func sendSlowly(_ *client, k *call) {
	k.method, k.length, k.sendTime = http.MethodPost, formBytes, 6*time.Second
}

// uploadSlowly announces more than a guard would keep in memory, and sends the start of it at once.
func uploadSlowly(_ *client, k *call) { k.length, k.sendTime = 4<<20, 20*time.Second }

func readSlowly(_ *client, k *call) { k.readTime = 15 * time.Second }
