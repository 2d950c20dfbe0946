// Package notify posts the start and the end of each attack to webhooks.
package notify

import (
	"context"
	"crypto/rand"
	"os"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"
	"golang.org/x/time/rate"

	"github.com/ccguard/ccguard/internal/node/cluster"
	"github.com/ccguard/ccguard/internal/node/incidents"
)

const (
	// An attacker decides when attacks start. So after attackBurst of them, one is told in each attackEvery.
	attackBurst, attackEvery = 10, 10 * time.Minute
	// renewEvery lets a renewal fail without the lease lapsing.
	renewEvery = cluster.AttackLease / 6
	// redisPatience is how long news waits for Redis. After it, a message from each node is better than none.
	redisPatience = 5 * time.Second
	// maxNews bounds what waits for the next Step.
	maxNews = 4096
)

// Claim is Cluster.ClaimAttack. A node that has no fleet is granted every claim.
type Claim func(node, policy string, attacked bool) (cluster.Claim, error)

// Notifier does all its work in Step. Its other methods only leave word, and never wait.
type Notifier struct {
	log      *zap.Logger
	claim    Claim
	id, host string
	mu       sync.Mutex
	targets  []Target
	news     []incidents.Incident

	// Only Step uses the rest.
	webhooks []*webhook
	attacks  map[string]*attack // by policy
	limiter  *rate.Limiter
	omitted  int
}

// An attack is one policy's, from its start until the fleet's end of it has been told.
type attack struct {
	// start is nil once it has been dealt with, and end until it has come.
	start, end *incidents.Incident
	// withheld is a start that this node was to tell, but for the cap.
	withheld *incidents.Incident
	// capped means that it is not to be told yet. unclaimed means that its start was told without Redis.
	capped, unclaimed bool
	// due is the time for the next claim, and deadline the end of the patience with Redis.
	due, deadline time.Time
}

// New returns a Notifier with no targets.
func New(log *zap.Logger, claim Claim) *Notifier {
	host, _ := os.Hostname() // a message can do without it
	return &Notifier{
		log: log, claim: claim, id: rand.Text(), host: host,
		attacks: map[string]*attack{}, limiter: rate.NewLimiter(rate.Every(attackEvery), attackBurst),
	}
}

// Use replaces the targets. One that stays keeps the messages that wait for it.
func (n *Notifier) Use(targets []Target) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.targets = targets
}

// Tell takes an incident that has started, or is over.
func (n *Notifier) Tell(i incidents.Incident) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(n.targets) > 0 && len(n.news) < maxNews {
		n.news = append(n.news, i)
	}
}

// Step makes the claims and the posts that are due. Call it several times a second, from one goroutine.
func (n *Notifier) Step(ctx context.Context, now time.Time) {
	n.mu.Lock()
	targets, news := n.targets, n.news
	n.news = nil
	n.mu.Unlock()
	if n.follow(targets); len(targets) == 0 {
		clear(n.attacks)
	}
	for _, i := range news {
		n.note(&i, now)
		n.settle(i.Policy, now)
	}
	for policy := range n.attacks {
		n.settle(policy, now)
	}
	var posts sync.WaitGroup
	for _, w := range n.webhooks {
		if len(w.queue) > 0 && !now.Before(w.due) {
			posts.Go(func() { w.deliver(ctx, now) })
		}
	}
	posts.Wait()
}

func (n *Notifier) follow(targets []Target) {
	var webhooks []*webhook
	for place, t := range targets {
		is := func(w *webhook) bool { return w.Target == t }
		if i := slices.IndexFunc(n.webhooks, is); slices.ContainsFunc(webhooks, is) {
			continue
		} else if i >= 0 {
			webhooks = append(webhooks, n.webhooks[i])
		} else {
			webhooks = append(webhooks, &webhook{Target: t, log: n.log.With(zap.Int("notify", place+1))})
		}
	}
	n.webhooks = webhooks
}

func (n *Notifier) note(i *incidents.Incident, now time.Time) {
	a := n.attacks[i.Policy]
	if a == nil {
		a = new(attack)
		if n.attacks[i.Policy] = a; i.State == incidents.Running {
			a.start, a.capped = i, !n.limiter.AllowN(now, 1)
		}
	}
	// An attack that returns before its end was told is the same one.
	if a.end, a.due, a.deadline = i, now, now.Add(redisPatience); i.State == incidents.Running {
		a.end = nil
	}
}

// settle asks the fleet who tells, and keeps up this node's word that it is attacked.
func (n *Notifier) settle(policy string, now time.Time) {
	a := n.attacks[policy]
	if now.Before(a.due) {
		return
	}
	attacked := a.start != nil || a.end == nil
	claim, err := n.claim(n.id, policy, attacked)
	if err != nil && now.Before(a.deadline) {
		return
	}
	granted := err != nil || claim == cluster.Granted
	switch a.due = now.Add(renewEvery); {
	case a.start != nil:
		if granted && a.capped {
			a.withheld, n.omitted = a.start, n.omitted+1
		} else if granted {
			n.queue(a.start)
		}
		if a.start, a.unclaimed = nil, err != nil; a.end != nil {
			a.due = now
		}
	case attacked:
		a.unclaimed = a.unclaimed && err != nil
		// Otherwise ten short attacks would buy silence for a long one.
		if a.capped && n.limiter.AllowN(now, 1) {
			if a.capped = false; a.withheld != nil {
				n.omitted = max(n.omitted-1, 0)
				n.queue(a.withheld)
			}
		}
	case granted || claim == cluster.Told:
		if delete(n.attacks, policy); (granted || a.unclaimed) && !a.capped {
			n.queue(a.end)
		}
	}
}

func (n *Notifier) queue(i *incidents.Incident) {
	m := &message{Event: Event(i), Summary: i.Summary(), Node: n.host, Omitted: n.omitted, Incident: *i}
	n.omitted = 0
	for _, w := range n.webhooks {
		w.add(m)
	}
}
