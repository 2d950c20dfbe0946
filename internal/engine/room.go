package engine

import (
	"cmp"
	"time"

	"github.com/ccguard/ccguard/internal/defences/challenge"
	"github.com/ccguard/ccguard/internal/defences/known"
	"github.com/ccguard/ccguard/internal/defences/protect"
)

// clockSlack is how early a ticket is taken to be due, since nodes' clocks differ.
const clockSlack = 250 * time.Millisecond

// Room is a browser's place in the waiting room of `protect`.
type Room struct {
	// Ticket is to be handed to the browser. It is zero if the request is not sent there.
	Ticket challenge.Ticket
	// Estimate is the whole wait, of which Decision.Wait is the next step.
	Estimate time.Duration
}

func (p *Policy) wallMillis(q *query) int64 {
	return (q.now + int64(p.engine.WallOffset())) / int64(time.Millisecond)
}

func (p *Policy) ticketOf(q *query) (challenge.Ticket, bool) {
	return p.engine.Signer().Ticket(q.request, uint64(p.protection.id(q.client.Key)), p.wallMillis(q))
}

// shownTicket returns a request's ticket as `protect` takes it.
func (p *Policy) shownTicket(q *query) protect.Ticket {
	t, ok := p.ticketOf(q)
	if !ok {
		return protect.Ticket{}
	}
	now := p.wallMillis(q)
	return protect.Ticket{
		ID:     known.ID(max(t.Holder^uint64(t.Since)<<32^uint64(t.Due), 1)),
		Waited: time.Duration(max(now-t.Since, 0)) * time.Millisecond,
		Early:  time.Duration(t.Due-now)*time.Millisecond - clockSlack,
	}
}

// sendAway tells a refused client when to come back, and gives a browser its ticket.
func (p *Policy) sendAway(q *query, d *Decision, turn protect.Turn) {
	if d.Wait = turn.Retry; !q.request.OpensPage() {
		return
	}
	now := p.wallMillis(q)
	t, _ := p.ticketOf(q)
	// An early one is not renewed, so that another tab's try is still on time.
	if t.Due-clockSlack.Milliseconds() <= now {
		t = challenge.Ticket{Since: cmp.Or(t.Since, now), Due: now + turn.Retry.Milliseconds(), Holder: uint64(p.protection.id(q.client.Key))}
	}
	d.Room = Room{t, turn.Estimate}
}
