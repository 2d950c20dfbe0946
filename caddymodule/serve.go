package caddymodule

import (
	"cmp"
	"errors"
	"net/http"
	"net/netip"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/ccguard/ccguard/core"
	"github.com/ccguard/ccguard/internal/requests/request"
	"github.com/ccguard/ccguard/internal/requests/respond"
)

// firstVar is the request variable with the first *handler that the request has met.
const firstVar = "ccguard.first"

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) (err error) {
	vars, ok := r.Context().Value(caddyhttp.VarsCtxKey).(map[string]any)
	if !ok {
		vars = map[string]any{}
	}
	var view core.Request
	switch first, _ := vars[firstVar].(*handler); {
	case first == nil:
		vars[firstVar] = h
	case first.decidedVar == h.decidedVar || vars[h.decidedVar] != nil:
		return next.ServeHTTP(w, r)
	default:
		vars[h.decidedVar] = true
		(*request.Request)(&view).SetAdmitted(first.name == h.name)
	}
	h.translate(&view, r, vars)
	t := h.guard.Admit(&view)
	defer t.Finish()
	d := t.Decision() // which the log keeps for a client that leaves the queue
	if t.Wait(r.Context()) == nil {
		d = t.Decision()
	}
	record(r, vars, d, t.Shadow())

	if !d.Allowed() {
		reply := (*respond.Reply)(t.Reply())
		if h.ErrorRoutes && reply.Replaceable() {
			reply.DropBody()
			t.SetHeader(w)
			w.Header().Del("Content-Type")
			return caddyhttp.HandlerError{StatusCode: reply.Status, Err: errRefused}
		}
		keepFromHeaderDirectives(w, reply)
	}
	t.Serve(w, r, func(w http.ResponseWriter) int {
		err = next.ServeHTTP(w, r)
		return statusOf(err)
	})
	return err
}

// errRefused is returned only with error_routes, because any error makes Caddy
// encode the whole request for its log.
var errRefused = errors.New("refused by ccguard")

// statusOf returns the status that Caddy gives a handler which wrote none and returned err.
func statusOf(err error) int {
	if err == nil {
		return http.StatusOK
	}
	known, _ := errors.AsType[caddyhttp.HandlerError](err)
	return cmp.Or(known.StatusCode, http.StatusInternalServerError)
}

// translate fills in a zero view of r.
func (h *handler) translate(view *core.Request, r *http.Request, vars map[string]any) {
	view.Method, view.Host, view.URL, view.Headers = r.Method, r.Host, r.URL, r.Header
	view.Origin = h.origin
	view.Blameless = r.TLS != nil && !r.TLS.HandshakeComplete // 0-RTT
	var fingerprint *string
	if h.readsJA4 {
		fingerprint = fingerprintOf(r)
	}
	(*request.Request)(view).Direct(fingerprint)
	(*request.Request)(view).ExpectBody(r)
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
