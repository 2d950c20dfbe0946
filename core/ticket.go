package core

import (
	"context"
	"errors"
	"net/netip"
	"sync"
	"time"

	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/requests/request"
	"github.com/ccguard/ccguard/internal/requests/respond"
)

// Request is a request as a server or proxy describes it. Any field may be left out.
//
//	Peer           netip.Addr   the connection's address
//	Client         netip.Addr   the server's idea of the client; used without trusted proxies
//	Method, Host   string
//	Target         string       the raw "/path?query", unless URL is set
//	URL            *url.URL
//	Headers        http.Header
//	HeaderFunc     func(lowerCaseName string) []string   replaces Headers
//	JoinedHeaders  bool         repeated header lines may have been joined with commas
//	Policy         string       decides in place of the Guard's own, if the rule file has it
//	Origin         string       the backend, which `protect` learns apart; never a name that the client chooses
//	Placeholder    func(name string) string   gives the value of a {placeholder}
//	MaxWait        time.Duration   if positive, a longer wait in a queue becomes a refusal
//	Blameless      bool         the address may not be the sender's, so it earns no ban
type Request request.Request

// Reply is what a Guard has to say to a client.
//
//	Status  int      of a refusal; 0 if the request goes on and Header is added to its response
//	Header  []struct{ Name, Value string }   each name once, in canonical form
//	Body    []byte   of a refusal; must not be changed
type Reply respond.Reply

// Response is how the origin answered a request.
type Response struct {
	Status int
	// Latency is the time until the response's header. It is negative if unknown.
	Latency time.Duration
	// Pending marks news of a request that is not over, from a proxy that reports
	// by receipt. Without a Status, Latency is the least that the origin has had the
	// whole request for, which may be 0, or negative while the client is still sending it.
	Pending bool
	// Stream marks a response that goes on for as long as there are events to send,
	// so that its length is not the origin's work. Status 101 needs no mark.
	Stream bool
	// Duration is for the last report by receipt: the time from when the origin had
	// the whole request until it sent its last byte. It is 0 if unknown.
	Duration time.Duration
}

// Ticket is one request's way through a Guard. Every server takes the same steps:
//
//	t := guard.Admit(request)
//	defer t.Finish()
//	t.Wait(ctx)
//	if reply := t.Reply(); reply.Status != 0 {
//		// Send the reply.
//	} else {
//		// Pass the request on, and add reply.Header to its response.
//		t.Report(response)
//	}
//
// [Ticket.Serve] takes the steps after Wait for net/http. A proxy that learns of
// the response later takes a [Ticket.AppendReceipt] in place of calling Report.
//
// A Ticket serves one goroutine at a time.
type Ticket struct {
	engine   *engine.Engine
	policy   *engine.Policy // nil if the Guard has none, which admits everything
	request  request.Request
	decision engine.Decision
	place    engine.Place
	reply    respond.Reply
	progress
}

// progress says which steps a Ticket has taken.
type progress struct {
	// waited means that the request was queued, and gone that its client left meanwhile.
	waited, gone bool
	replyBuilt   bool
	// reportDue means that the policy wants the response, and that it has been
	// neither reported nor left to the holder of a receipt.
	reportDue bool
}

var tickets = sync.Pool{New: func() any { return new(Ticket) }}

// Admit decides a request, and counts it unless it is refused. The caller must
// call Finish, and keep what r refers to unchanged until then. Before a
// `concurrency` rule refuses, Admit waits up to 50 ms for another request to end.
func (g *Guard) Admit(r *Request) *Ticket {
	s, t := g.selector(), tickets.Get().(*Ticket)
	t.engine, t.request = s.Engine(), request.Request(*r)
	if r.Policy != "" {
		t.policy = s.Lookup(r.Policy)
	}
	if t.policy == nil {
		t.policy = s.Policy()
	}
	if t.policy == nil {
		t.decision = engine.Decision{}
		return t
	}
	if t.decision.Place = &t.place; t.request.Unreported() {
		t.decision.Place = nil // nothing would end it
		t.policy.NoteUnreported()
	}
	if t.policy.Leases() {
		t.decideOrLeave()
	} else {
		t.policy.Decide(&t.request, &t.decision)
	}
	t.expectReport()
	return t
}

// decideOrLeave ends the leases of a decision that panics, since no caller has the Ticket yet.
func (t *Ticket) decideOrLeave() {
	decided := false
	defer func() {
		if !decided {
			t.place.Leave()
		}
	}()
	t.policy.Decide(&t.request, &t.decision)
	decided = true
}

func (t *Ticket) expectReport() {
	t.reportDue = !t.decision.Verdict.Refuses() && (t.decision.Receipt.Wanted() || t.place.Held() || t.place.Leased())
}

// Wait returns when it is the request's turn, which for all but a Delay is at
// once. A wait may end in a refusal, so read Decision and Reply after it. If ctx
// ends first, the request is refused and Wait returns ctx's error.
func (t *Ticket) Wait(ctx context.Context) error {
	if t.decision.Verdict != engine.Delay || t.waited {
		return nil
	}
	t.waited, t.replyBuilt = true, false
	err := t.policy.Hold(ctx, &t.request, &t.decision)
	if t.gone = errors.Is(err, context.Canceled); err != nil && !t.decision.Verdict.Refuses() {
		t.decision.Verdict = engine.Reject
	}
	t.expectReport()
	return err
}

// Decision returns what has been decided so far.
func (t *Ticket) Decision() Decision { return publicDecision(&t.decision) }

// Shadow returns the verdict that a shadow rule or policy would have given an
// admitted request, and otherwise Allow.
func (t *Ticket) Shadow() Verdict { return Verdict(t.decision.Shadow) }

// Client returns the address that the policy took for the client.
func (t *Ticket) Client() netip.Addr { return t.decision.Client }

// Policy returns the name of the policy that decided. It is empty if there was
// none, as after a rule file is closed.
func (t *Ticket) Policy() string {
	if t.policy == nil {
		return ""
	}
	return t.policy.Name()
}

// Reply returns what to tell the client. It is valid until Finish, but its
// header's strings may be kept.
func (t *Ticket) Reply() *Reply {
	if !t.replyBuilt {
		t.replyBuilt = true
		t.reply.Build(t.engine, t.policy, &t.request, &t.decision)
	}
	return (*Reply)(&t.reply)
}

// WantsReport reports whether the policy is waiting to hear of the response.
func (t *Ticket) WantsReport() bool { return t.reportDue }

// Report tells the policy how the origin answered. Call it as soon as the status
// is known, so that it counts before the client can try again. It does nothing
// unless WantsReport.
func (t *Ticket) Report(r Response) {
	if t.reportDue && !r.Pending {
		t.reportDue = false
		t.policy.Observe(&t.decision.Receipt, &t.place, engine.Response(r))
	}
}

// AppendReceipt leaves the report to whoever gets the text that it appends,
// which is printable ASCII for [Guard.Report]. It appends nothing unless WantsReport.
func (t *Ticket) AppendReceipt(dst []byte) []byte {
	if !t.reportDue {
		return dst
	}
	t.reportDue = false
	return t.place.Append(t.decision.Receipt.Append(dst))
}

// Finish ends the request, at whichever step it is. Until then it counts as in
// flight, so call it when the response has ended. Defer it, so that it runs after a panic too.
// The Ticket is reused, and must not be touched afterwards.
func (t *Ticket) Finish() {
	t.place.Leave()
	t.request.ReleaseBody()
	t.engine, t.policy, t.request, t.progress = nil, nil, request.Request{}, progress{}
	tickets.Put(t)
}

// Report is [Ticket.Report] for a request that is known by its [Ticket.Policy]
// and its receipt. Any process with the same rules may have admitted it. If a
// reload has removed the policy, nothing happens. The error is for a malformed receipt.
func (g *Guard) Report(policy, receipt string, r Response) error {
	p := g.selector().Lookup(policy)
	if p == nil {
		return nil
	}
	var parsed engine.Receipt
	if err := parsed.Parse(receipt); err != nil {
		return err
	}
	p.Observe(&parsed, nil, engine.Response(r))
	return nil
}
