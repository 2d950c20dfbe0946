package main

import (
	"context"
	"sync"
	"time"

	"github.com/ccguard/ccguard/internal/tests/drill/truth"
)

// trial is one attack at one door, with an application and a guard of its own.
type trial struct {
	settings
	attack *attack
	door   door

	start   time.Time
	actions []*action
	// usersLoad is the share of the application's time that the actions ask for.
	usersLoad   float64
	attackLoad  string
	botRequests []botRequest
	// statuses are the guard's, at the end of each second.
	statuses []string
	truth    truth.Comparison
}

func (t *trial) run(ctx context.Context, h host, c costs) {
	application := t.attack.app.start(h)
	bare := newSite(application)
	h.must(c.measure(ctx, bare, t.attack))
	bare.transport.CloseIdleConnections()
	if t.verbose {
		for _, r := range append(t.attack.app.ordinaryRoutes(), t.attack.expensive...) {
			h.Logf("%8.1f ms  %s", 1000*c[r], r.target)
		}
	}
	t.actions, t.usersLoad = planUsers(t.attack, c, t.settings)
	t.attackLoad = t.attack.describe(c)

	addr, admin := t.door.start(h, application)
	// Bots share no connection with users.
	forUsers, forBots := newSite(addr), newSite(addr)
	defer forUsers.transport.CloseIdleConnections()
	defer forBots.transport.CloseIdleConnections()

	t.start = time.Now()
	// The attack lasts until the last action has ended.
	lasting, stop := context.WithCancel(ctx)
	var background sync.WaitGroup
	background.Go(func() {
		if sleepUntil(lasting, t.start.Add(t.peace)) {
			t.botRequests = t.attack.run(lasting, forBots, c, t.seed)
		}
	})
	if t.door.guarded() {
		forUsers.witness = truth.New(admin)
		background.Go(func() { t.watch(lasting, forUsers.witness) })
	}
	t.playUsers(ctx, forUsers)
	stop()
	background.Wait()
	h.must(ctx.Err())
	if t.door.guarded() {
		var err error
		t.truth, err = forUsers.witness.Compare(t.peace, t.peace+t.length, true)
		h.must(err)
	}
}

// playUsers times each action from its plan, so that a late start hides nothing.
func (t *trial) playUsers(ctx context.Context, s *site) {
	var acting sync.WaitGroup
	for _, a := range t.actions {
		planned := t.start.Add(a.at)
		if !sleepUntil(ctx, planned) {
			break
		}
		acting.Go(func() {
			ctx, cancel := context.WithDeadline(ctx, planned.Add(patience))
			defer cancel()
			a.err = a.do(ctx, s)
			a.took = time.Since(planned)
		})
	}
	acting.Wait()
}

func (t *trial) watch(ctx context.Context, w *truth.Witness) {
	for at := time.Second; at <= t.peace+t.length && sleepUntil(ctx, t.start.Add(at)); at += time.Second {
		t.statuses = append(t.statuses, w.Read())
	}
}
