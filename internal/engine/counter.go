package engine

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"hash/maphash"
	"iter"
	"sync/atomic"
	"time"

	"github.com/ccguard/ccguard/internal/defences/ban"
	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/limits/algo"
	"github.com/ccguard/ccguard/internal/limits/counter"
	"github.com/ccguard/ccguard/internal/requests/key"
	"github.com/ccguard/ccguard/internal/requests/request"
)

// Counter is what a rule keeps across reloads that change nothing about how it counts.
type Counter struct {
	*counter.Counter
	id string
	// owner is the rule in force.
	owner      atomic.Pointer[rule]
	saturated  atomic.Bool
	shadowBans *ban.Scope
}

// counterID is the same for two rules, in any process, exactly when one can go on from the other's counts.
func (r *rule) counterID() string { return r.counterIDUnder(cmp.Or(r.config.ID, r.policy.id())) }

func (r *rule) counterIDUnder(owner string) string {
	c := &r.config
	text := fmt.Appendf(nil, "%q %q %s %d %d %d %q %q %d/%d %q",
		owner, c.Name, c.Algorithm, c.Rate.Window, c.Buckets, c.Size, c.Part, r.keyer.Spelling(), c.Prefix.V4, c.Prefix.V6, c.CountStatus)
	if c.Timezone != "" {
		text = fmt.Appendf(text, " %q", c.Timezone)
	}
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:8])
}

var groupSeed = maphash.MakeSeed()

func (r *rule) newCounter(id string) (c *Counter, err error) {
	c = &Counter{id: id, shadowBans: ban.NewShadowScope(r.policy.Name())}
	c.owner.Store(r)
	e := r.policy.engine
	c.Counter, err = e.store.New(&r.config, counter.Options{
		Limit:    func() *algo.Limit { return c.owner.Load().limit() },
		OnChange: func(k key.Key, cleared bool) { e.quotaChanged(c, k, cleared) },
		Global:   r.keyer.Form == request.ByNothing, Group: maphash.String(groupSeed, r.policy.id()),
	})
	if c.Periodic != nil {
		c.Align(e.calendarOffset(), e.now())
	}
	return c, err
}

// ID returns 16 hex digits that name the counter on every node.
func (c *Counter) ID() string { return c.id }

// FormerID returns the ID that earlier releases gave the counter.
func (c *Counter) FormerID() string {
	if r := c.owner.Load(); r.config.FormerID != "" {
		return r.counterIDUnder(r.config.FormerID)
	}
	return c.id
}

// Rule returns the rule in force, with defaults. It must not be changed.
func (c *Counter) Rule() *config.Rule { return &c.owner.Load().config }

// window returns the length of the present window, or 0 if the algorithm has none.
func (c *Counter) window(now int64) time.Duration {
	if c.Periodic == nil {
		return c.Rule().Rate.Window
	}
	length, _ := c.Periodic.Period(now)
	return length
}

// Counters yields those of the policies in force.
func (e *Engine) Counters() iter.Seq[*Counter] {
	return func(yield func(*Counter) bool) {
		for _, p := range e.policies("") {
			for _, r := range p.counted {
				if !yield(r.counter) {
					return
				}
			}
		}
	}
}
