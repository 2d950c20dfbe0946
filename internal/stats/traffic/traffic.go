// Package traffic keeps the statistics of a policy's decisions: how many each
// rule made, how many clients there were, and which were the busiest. Times are Unix nanoseconds.
package traffic

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/ccguard/ccguard/internal/requests/key"
	"github.com/ccguard/ccguard/internal/requests/request"
	"github.com/ccguard/ccguard/internal/stats/hll"
	"github.com/ccguard/ccguard/internal/stats/tally"
	"github.com/ccguard/ccguard/internal/stats/top"
)

const (
	// clientSpan is how far back distinct clients are counted.
	clientSpan = time.Minute
	// logGap is the least time between two logged refusals of one rule.
	logGap = int64(time.Second)
)

// Policy is safe for concurrent use.
type Policy struct {
	clients           *hll.Window
	requests, refused top.Tracker

	mu    sync.Mutex
	rules map[string]*Rule
}

// Rule counts the decisions that name one rule, by outcome: a number under tally.Kinds.
type Rule struct {
	outcomes tally.Tally
	nextLog  atomic.Int64
}

// New returns statistics that start at now.
func New(now int64) *Policy {
	return &Policy{clients: hll.New(clientSpan, now), rules: map[string]*Rule{}}
}

// Rule returns the counts under a name, which start at zero.
func (p *Policy) Rule(name string) *Rule {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.rules[name] == nil {
		p.rules[name] = new(Rule)
	}
	return p.rules[name]
}

// Client is who sent a request: a network, and a well-mixed hash of it.
type Client struct {
	Key  key.Key
	Hash uint64
}

var userAgent = request.HeaderName("User-Agent")

// Record counts a decision. It returns true for a refusal that should be logged.
func (p *Policy) Record(rule *Rule, outcome int, refused bool, now int64, c *Client, r *request.Request) (log bool) {
	serial := rule.outcomes.Add(outcome)
	p.clients.Add(c.Hash)
	if p.requests.Wants(serial) {
		p.requests.Add(now, c.Key, r.DecodedPath(), r.Header(userAgent))
	}
	if !refused {
		return false
	}
	if p.refused.Wants(serial) {
		p.refused.Add(now, c.Key, r.DecodedPath(), r.Header(userAgent))
	}
	due := rule.nextLog.Load()
	return now >= due && rule.nextLog.CompareAndSwap(due, now+logGap)
}

// Advance forgets the clients that are too old at now.
func (p *Policy) Advance(now int64) {
	p.clients.Advance(now)
	p.requests.Advance(now)
	p.refused.Advance(now)
}

// Count returns the number of decisions with an outcome.
func (r *Rule) Count(outcome int) uint64 { return r.outcomes.Sum(outcome) }

// Clients estimates the distinct clients of the last minute.
func (p *Policy) Clients() int { return p.clients.Estimate() }

// Top returns up to n of the busiest clients of the last one to two minutes.
func (p *Policy) Top(now int64, n int) (byRequests, byRefusals []top.Entry) {
	return p.requests.Top(now, n), p.refused.Top(now, n)
}
