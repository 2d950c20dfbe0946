package core

import (
	"net/http"
	"net/netip"
	"time"

	"github.com/ccguard/ccguard/internal/requests/request"
	"github.com/ccguard/ccguard/internal/requests/respond"
)

// Middleware returns a handler that does all that the policy says: it refuses,
// challenges and queues requests, passes the others to next, and counts next's
// responses. The client is the connection's peer, or whom a trusted proxy names.
func (g *Guard) Middleware(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		view := viewOf(r)
		if r.ContentLength != 0 {
			// The server looks at the body of its own request, and removes the files of its form.
			servers := r
			r = new(*r)
			defer func() { servers.MultipartForm = r.MultipartForm }()
			(*request.Request)(&view).ExpectBody(r)
		}
		t := g.Admit(&view)
		defer t.Finish()
		_ = t.Wait(r.Context()) // Serve answers for a wait that failed
		t.Serve(w, r, func(w http.ResponseWriter) int {
			next.ServeHTTP(w, r)
			return http.StatusOK
		})
	})
}

func viewOf(r *http.Request) Request {
	peer, _ := netip.ParseAddrPort(r.RemoteAddr) // a unix socket's peer has no address
	view := request.Request{
		Peer: peer.Addr(), Method: r.Method, Host: r.Host, URL: r.URL, Headers: r.Header,
		Blameless: r.TLS != nil && !r.TLS.HandshakeComplete, // 0-RTT
	}
	view.Direct(nil)
	return Request(view)
}

// Serve writes the refusal to w, or else calls origin and reports the status
// that it writes. If origin writes none, the status that it returns is reported.
// It may replace r.Body, to tell the client's time from the origin's. Call Wait first.
func (t *Ticket) Serve(w http.ResponseWriter, r *http.Request, origin func(http.ResponseWriter) (status int)) {
	if t.decision.Verdict.Refuses() {
		t.refuse(w)
		return
	}
	t.informOuterGuards(w)
	if !t.reportDue && len(t.decision.Quotas) == 0 {
		origin(w)
		return
	}
	now, whole := time.Now(), false
	o := &observer{ResponseWriter: w, request: r, ticket: t, born: now, start: now, leased: t.place.Leased()}
	if t.reportDue {
		o.watchBody(r)
		t.place.Follow(o)
	}
	defer o.finish(t, &whole)
	o.observe(origin(o))
	whole = true
	if o.hijacked != nil {
		o.hijacked.onClose(t.place.DetachLeases())
	}
}

func (t *Ticket) refuse(w http.ResponseWriter) {
	t.SetHeader(w)
	if t.gone {
		w.WriteHeader(respond.StatusClientGone)
		return
	}
	t.reply.WriteBody(w)
}

// SetHeader is the part of Serve that adds the Reply's header to w, for a server
// that writes its own refusals.
//
// Several Guards may stand before one origin. Their quota headers are merged, and
// those further out take neither this one's refusal for the origin's response
// nor its queue for the origin's latency.
func (t *Ticket) SetHeader(w http.ResponseWriter) {
	t.addHeader(w)
	t.informOuterGuards(w)
}

func (t *Ticket) addHeader(w http.ResponseWriter) {
	if !t.gone && (len(t.decision.Quotas) > 0 || t.decision.Verdict.Refuses()) {
		(*respond.Reply)(t.Reply()).SetHeader(w.Header())
	}
}

func (t *Ticket) informOuterGuards(w http.ResponseWriter) {
	refuses := t.decision.Verdict.Refuses()
	if !refuses && !t.waited {
		return
	}
	for outer := range observersOf(w) {
		if !refuses {
			outer.withTicket(func(t *Ticket) {
				outer.start = time.Now()
				t.place.Restart()
			})
			continue
		}
		outer.withTicket(func(t *Ticket) {
			t.place.Withdraw()
			t.addHeader(w)
		})
		outer.detach()
	}
}
