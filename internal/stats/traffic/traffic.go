// Package traffic keeps the statistics of a policy's decisions: how many each
// rule made, how many clients there were, and who and what was busiest. Times are Unix nanoseconds.
package traffic

import (
	"net/http"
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
	// seenStep is how often a busy policy's requests write its time of last use.
	seenStep = int64(time.Second)
)

// The kinds in a Policy's events, after those of request.Encounter.
const (
	response = int(request.Encounters) + iota
	serverError
)

// Policy is safe for concurrent use.
type Policy struct {
	clients *hll.Window
	events  tally.Tally
	// seen is the time of a request, at most seenStep before the last. It is 0 while there is nothing to rank.
	seen atomic.Int64
	rankings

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
	p := &Policy{clients: hll.New(clientSpan, now), rules: map[string]*Rule{}}
	p.admissions.Sparse = true // ranking a request costs as much as deciding it
	return p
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

// Record counts a decision. It says whether to pass it to Rank, and whether it is a refusal that should be logged.
func (p *Policy) Record(rule *Rule, outcome int, refused bool, now int64, c *Client, r *request.Request) (sampled, log bool) {
	serial := rule.outcomes.Add(outcome)
	if now-p.seen.Load() >= seenStep {
		p.seen.Store(now)
		p.Advance(now)
	}
	p.clients.Add(c.Hash)
	if r.Encounter() != request.First {
		p.events.Add(int(r.Encounter()))
	}
	if !refused {
		return p.admissions.Wants(serial), false
	}
	due := rule.nextLog.Load()
	return p.refusals.Wants(serial), now >= due && rule.nextLog.CompareAndSwap(due, now+logGap)
}

// Response counts an answer of the origin.
func (p *Policy) Response(status int) {
	if p.events.Add(response); status >= http.StatusInternalServerError {
		p.events.Add(serverError)
	}
}

// Idle returns a time for which there has surely been no request.
func (p *Policy) Idle(now int64) time.Duration { return time.Duration(now - p.seen.Load() - seenStep) }

// Advance forgets what is too old at now. Requests call it too, so an idle policy needs it only to free its memory.
func (p *Policy) Advance(now int64) {
	seen := p.seen.Load()
	if seen == 0 {
		return
	}
	p.clients.Advance(now)
	p.advanceSamplers(now)
	if p.Idle(now) > top.Span && p.seen.CompareAndSwap(seen, 0) {
		p.free()
	}
}

// Count returns the number of decisions with an outcome.
func (r *Rule) Count(outcome int) uint64 { return r.outcomes.Sum(outcome) }

// Count returns how often an outcome was recorded under any name, also that of a rule that is gone.
func (p *Policy) Count(outcome int) (n uint64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, r := range p.rules {
		n += r.Count(outcome)
	}
	return n
}

// Clients estimates the distinct clients of the last minute.
func (p *Policy) Clients(now int64) int {
	p.clients.Advance(now)
	return p.clients.Estimate()
}

// Totals count from the start.
type Totals struct {
	// AfterSame and AfterOther are the decisions on requests that a policy of the
	// same name, or of another, had admitted already.
	AfterSame, AfterOther   uint64
	Responses, ServerErrors uint64
}

// Totals returns the counts that belong to no rule.
func (p *Policy) Totals() Totals {
	sum := p.events.Sum
	return Totals{sum(int(request.AfterSame)), sum(int(request.AfterOther)), sum(response), sum(serverError)}
}
