package caddymodule

import (
	"crypto/tls"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/ccguard/ccguard/core"
	"github.com/ccguard/ccguard/internal/language/rulefile"
	"github.com/ccguard/ccguard/internal/node"
)

// handlerFor returns a handler with one rule, on an engine of its own.
func handlerFor(rule string) *handler { return handlerWith("rule r {\n" + rule + "\n}") }

// handlerWith is handlerFor with policy lines.
func handlerWith(lines string) *handler {
	staged := must(node.New(node.Options{}).Stage(must(rulefile.Parse("rules", []byte("policy p {\n"+lines+"\n}")))))
	return &handler{guard: staged.Guard("p"), decidedVar: "decided"}
}

// visit is a request as Caddy's server prepares it, which can be served again and again.
type visit struct {
	r      *http.Request
	vars   map[string]any
	repl   *caddy.Replacer
	fresh  caddy.Replacer
	header http.Header
	status int
}

func newVisit() *visit {
	v := &visit{repl: caddy.NewReplacer(), header: http.Header{}}
	v.r = caddyhttp.PrepareRequest(httptest.NewRequest(http.MethodGet, "/", nil), v.repl, v, new(caddyhttp.Server))
	v.vars = v.r.Context().Value(caddyhttp.VarsCtxKey).(map[string]any)
	v.fresh = *v.repl
	return v
}

func (v *visit) Header() http.Header         { return v.header }
func (v *visit) Write(p []byte) (int, error) { return len(p), nil }
func (v *visit) WriteHeader(status int)      { v.status = status }

var origin = caddyhttp.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) error {
	w.WriteHeader(http.StatusOK)
	return nil
})

func (v *visit) serve(h *handler) int {
	delete(v.vars, firstVar)
	delete(v.vars, outcomeVar)
	*v.repl = v.fresh
	clear(v.header)
	if h.ServeHTTP(v, v.r, origin) != nil {
		return 0
	}
	return v.status
}

func TestUnverifiedAddressesAreLimitedButNotBanned(t *testing.T) {
	for verified, want := range map[bool]core.Verdict{true: core.Banned, false: core.Reject} {
		h, v := handlerFor("sliding_log 1/1h\nban 1d {\nafter 1\n}"), newVisit()
		v.r.TLS = &tls.ConnectionState{HandshakeComplete: verified}
		v.serve(h)
		if status, got := v.serve(h), v.vars[outcomeVar].(*outcome).verdict; status != http.StatusTooManyRequests || got != want {
			t.Errorf("handshake complete %v: %d, %v; want %v", verified, status, got, want)
		}
	}
}

func TestQuotaHeadersCoverEveryDirective(t *testing.T) {
	for _, c := range []struct{ style, first, second, header, want string }{
		{"draft10", "2", "9", "RateLimit-Policy", `"r2";q=2;w=60, "r9";q=9;w=60`},
		{"draft10", "2", "9", "RateLimit", `"r2";r=1;t=60, "r9";r=8;t=60`},
		{"legacy", "2", "9", "X-RateLimit-Limit", "2"},
		{"legacy", "9", "2", "X-RateLimit-Limit", "2"},
		{"legacy", "2", "9", "X-RateLimit-Remaining", "1"},
	} {
		v, chain := newVisit(), origin
		for _, limit := range []string{c.second, c.first} {
			h := handlerWith("quota_headers " + c.style + "\nrule r" + limit + " {\nsliding_log " + limit + "/1m\n}")
			h.decidedVar = limit
			next := chain
			chain = func(w http.ResponseWriter, r *http.Request) error { return h.ServeHTTP(w, r, next) }
		}
		if err := chain(v, v.r); err != nil {
			t.Fatal(err)
		}
		if got := v.header.Get(c.header); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

// BenchmarkHandler times the handler alone, beside the `respond` that it stands before.
func BenchmarkHandler(b *testing.B) {
	for _, c := range []struct {
		name, rule string
		status     int
	}{
		{"admitted", "sliding_window 1000000000/s", http.StatusOK},
		{"refused", "sliding_window 1/1h", http.StatusTooManyRequests},
		{"observed", "sliding_window 1/1h\ncount_status 404", http.StatusOK},
	} {
		b.Run(c.name, func(b *testing.B) {
			h, v := handlerFor(c.rule), newVisit()
			v.serve(h)
			b.ReportAllocs()
			for b.Loop() {
				if status := v.serve(h); status != c.status {
					b.Fatalf("got %d", status)
				}
			}
		})
	}
	b.Run("respond", func(b *testing.B) {
		respond, v := caddyhttp.StaticResponse{Body: "Too Many Requests."}, newVisit()
		b.ReportAllocs()
		for b.Loop() {
			clear(v.header)
			if err := respond.ServeHTTP(v, v.r, origin); err != nil {
				b.Fatal(err)
			}
		}
	})
}
