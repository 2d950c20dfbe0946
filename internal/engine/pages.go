package engine

import (
	"time"

	"github.com/ccguard/ccguard/internal/limits/algo"
	"github.com/ccguard/ccguard/internal/limits/counter"
)

// A browser follows each page with requests for its assets, and shows nobody
// their refusals. So it is the page that is refused, with a wait that leaves
// room for the rest.
const (
	// pageRequests is the room that a page is taken to need, if the limit has that much.
	pageRequests = 100
	// smallestPage is the least limit that can be meant for pages with their assets.
	smallestPage = 10
	// assetsPerStrike refused assets are one strike. A visitor is warned by a page
	// long before they add up to a ban, and a flood that poses as assets still earns it.
	assetsPerStrike = 200
	// passReserve is the part of per_pass that is kept for the assets of the last page.
	passReserve = 10
)

// limitsRate reports whether a rule counts each request against a rate as it arrives.
func (c *check) limitsRate() bool {
	_, gated := c.counter.Algorithm.(algo.Gated)
	return gated && !c.deferred && c.limit.Queue == 0
}

// waitFor returns the time until there is room for n requests, or for all that the limit holds.
func (c *check) waitFor(n int) time.Duration {
	return c.counter.Wait(c.ref(), c.limit, algo.Cost{N: min(max(n, c.cost.N), c.limit.Capacity)})
}

// lookAhead applies a limit to the assets that will follow a page. The shard is locked.
func (c *check) lookAhead(q *query) {
	c.pageWait = 0
	if c.rule.challenges {
		// Only a page can earn a new pass, so it is sent for one while the old has a little left.
		if c.wait == 0 && c.counter == c.rule.perPass.counter && q.isNavigation() {
			c.wait = c.waitFor(c.limit.Capacity / passReserve)
			c.blameless = c.wait > 0
		}
		return
	}
	_, until := c.counter.Note(c.ref(), counter.RefusedAssets)
	lostAssets := until != 0
	countsAssets := lostAssets || c.wait > 0 && c.rule.match == nil && c.limit.Capacity >= smallestPage
	if !countsAssets || !c.limitsRate() || !q.isNavigation() {
		return
	}
	if c.pageWait = c.waitFor(pageRequests); c.wait == 0 && c.pageWait > 0 {
		c.wait, c.blameless, c.struck = c.pageWait, true, true
	}
}

// strike counts a refusal toward a ban. The shard is locked.
func (c *check) strike(q *query) {
	cfg := &c.rule.config
	life := max(strikeLife, cfg.Rate.Window)
	if c.struck = true; q.request.Asset() {
		n, _ := c.counter.Note(c.ref(), counter.RefusedAssets)
		n = (n + 1) % assetsPerStrike
		if c.counter.SetNote(c.ref(), counter.RefusedAssets, n, c.ref().Now()+int64(life)); n != 0 {
			return
		}
	}
	c.lastStrike = c.counter.Strike(c.ref(), cfg.Ban.After, life)
}
