package caddymodule

import (
	"errors"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/ccguard/ccguard/internal/defences/challenge"
	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/requests/request"
	"github.com/ccguard/ccguard/internal/requests/respond"
)

// statusClientGone is what Caddy logs for a client that left before its answer.
const statusClientGone = 499

// scratch is what deciding needs. It is pooled, so that a plain allow allocates nothing.
type scratch struct {
	request  request.Request
	decision engine.Decision
	reply    respond.Reply
}

var scratches = sync.Pool{New: func() any { return new(scratch) }}

func (s *scratch) release() {
	s.request = request.Request{}
	scratches.Put(s)
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) error {
	vars, ok := r.Context().Value(caddyhttp.VarsCtxKey).(map[string]any)
	if !ok {
		vars = map[string]any{}
	}
	if vars[h.decidedVar] != nil {
		return next.ServeHTTP(w, r)
	}
	vars[h.decidedVar] = true

	s := scratches.Get().(*scratch)
	h.translate(&s.request, r, vars)
	d := &s.decision
	h.policy.Decide(&s.request, d)

	if d.Verdict != engine.Allow || d.Shadow != engine.Allow {
		report(r, vars, d)
	}
	if d.Verdict.Refuses() {
		err := h.refuse(w, s)
		s.release()
		return err
	}
	if len(d.Quotas) > 0 {
		h.build(w, s)
		setHeaders(w, s.reply.Header)
	}
	if d.Verdict == engine.Delay {
		if h.policy.Hold(r.Context(), d) != nil {
			s.release()
			w.WriteHeader(statusClientGone)
			return nil //nolint:nilerr // Nobody is left to tell.
		}
		vars[releasedVar] = time.Now()
	}
	if d.Receipt.Wanted() {
		o := &observer{policy: h.policy, receipt: d.Receipt, vars: vars, start: time.Now()}
		s.release()
		return o.serve(w, r, next)
	}
	s.release()
	return next.ServeHTTP(w, r)
}

// translate fills in a zero view of r.
func (h *handler) translate(view *request.Request, r *http.Request, vars map[string]any) {
	view.Method, view.Host, view.URL, view.Headers = r.Method, r.Host, r.URL, request.HTTPHeaders(r.Header)
	view.Blameless = r.TLS != nil && !r.TLS.HandshakeComplete // 0-RTT
	if h.hasPlaceholders {
		repl := replacer(r)
		view.Placeholder = func(name string) string {
			value, _ := repl.GetString(name)
			return value
		}
	}
	if h.readsForwarded {
		view.Peer = peer(r)
		return
	}
	if client, _ := vars[caddyhttp.ClientIPVarKey].(string); client != "" {
		view.Client, _ = netip.ParseAddr(client) // "@", on a unix socket, is no address
	}
	view.Peer = view.Client
	if trusted, _ := vars[caddyhttp.TrustedProxyVarKey].(bool); trusted {
		view.Peer = peer(r)
		view.Blameless = view.Blameless || view.Peer == view.Client // the proxy named no client
	}
}

// peer returns the connection's address, which is invalid on a unix socket.
func peer(r *http.Request) netip.Addr {
	addr, _ := netip.ParseAddrPort(r.RemoteAddr)
	return addr.Addr().WithZone("")
}

func replacer(r *http.Request) *caddy.Replacer {
	if repl, ok := r.Context().Value(caddy.ReplacerCtxKey).(*caddy.Replacer); ok {
		return repl
	}
	return caddy.NewEmptyReplacer()
}

var errRefused = errors.New("refused by ccguard")

// refuse writes the answer itself unless error routes are wanted, because a
// returned error makes Caddy encode the whole request for its log.
func (h *handler) refuse(w http.ResponseWriter, s *scratch) error {
	reply := &s.reply
	h.build(w, s)
	// An error page in place of the challenge would leave no way to pass.
	if h.ErrorRoutes && !slices.ContainsFunc(reply.Header, isChallengePolicy) {
		setHeaders(w, slices.DeleteFunc(reply.Header, func(f respond.Field) bool { return f.Name.Canonical == "Content-Type" }))
		return caddyhttp.HandlerError{StatusCode: reply.Status, Err: errRefused}
	}
	setHeaders(w, reply.Header)
	w.WriteHeader(reply.Status)
	_, _ = w.Write(reply.Body) // a client that has gone is no error of the site's
	return nil
}

// build makes the reply to a decision, keeping the quotas that earlier handlers announced.
func (h *handler) build(w http.ResponseWriter, s *scratch) {
	s.reply.Build(h.engine, h.policy, &s.request, &s.decision)
	if len(s.decision.Quotas) > 0 {
		s.reply.MergeQuotas(w.Header())
	}
}

func isChallengePolicy(f respond.Field) bool { return f.Value == challenge.ContentSecurityPolicy }

// setHeaders makes one allocation for all the values.
func setHeaders(w http.ResponseWriter, fields []respond.Field) {
	header, values := w.Header(), make([]string, len(fields))
	for i, f := range fields {
		values[i] = f.Value
		header[f.Name.Canonical] = values[i : i+1 : i+1]
	}
}
