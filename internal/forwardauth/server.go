// Package forwardauth is ccguard's front door for Traefik's forwardAuth. It only
// translates between its calls and a core.Guard.
//
// A call has the client's headers, and X-Forwarded-Method, -Host, -Uri and -For,
// whose last address is the proxy's peer. Its path may name a policy. The answer
// is a 200, or the refusal. No response is ever reported.
package forwardauth

import (
	"context"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/ccguard/ccguard/core"
)

// The headers that tell the proxy of a decision.
const (
	verdictHeader = "Ccguard-Verdict"
	ruleHeader    = "Ccguard-Rule"
	shadowHeader  = "Ccguard-Shadow"
)

const (
	// longestHeader is twice what Traefik takes by default.
	longestHeader = 2 << 20
	// callTimeout is when Traefik gives a call up, and longestWait is within it.
	callTimeout, longestWait = 30 * time.Second, 25 * time.Second
	// longestLoggedName bounds a name that no policy has.
	longestLoggedName = 100
)

// Server answers proxies with a Guard's decisions.
type Server struct {
	*http.Server
	guard *core.Guard
	log   *zap.Logger
	// lastUnknown is the name last logged as no policy's.
	lastUnknown atomic.Pointer[string]
	withdrawn   sync.Once
}

// NewServer returns a server that must be ended with Shutdown. log must be
// sampled, since whatever one call can make it say, a flood of them can.
func NewServer(guard *core.Guard, log *zap.Logger) *Server {
	s := &Server{guard: guard, log: log}
	s.Server = &http.Server{
		Handler: http.HandlerFunc(s.answer), MaxHeaderBytes: longestHeader, ReadHeaderTimeout: callTimeout, ErrorLog: zap.NewStdLog(log),
	}
	return s
}

// Shutdown stops listening and waits for the calls in flight, held ones
// included. When ctx ends it drops those that remain.
func (s *Server) Shutdown(ctx context.Context) {
	_ = s.Server.Shutdown(ctx) // Close ends whatever it gave up on
	_ = s.Close()
}

func (s *Server) answer(w http.ResponseWriter, r *http.Request) {
	if strings.HasPrefix(r.URL.Path, "/nginx/") {
		s.turnAwayNginx(w)
		return
	}
	view, err := describe(r)
	if err != nil {
		s.log.Error("forward_auth got a call that it cannot read", zap.Error(err))
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	t := s.guard.Admit(&view)
	defer t.Finish()
	s.checkPolicy(view.Policy, t.Policy())
	_ = t.Wait(r.Context()) // a wait that fails is a refusal

	header, d, reply := w.Header(), t.Decision(), t.Reply()
	if d.Verdict != core.Allow {
		header.Set(verdictHeader, d.Verdict.String())
	}
	if t.Shadow() != core.Allow {
		header.Set(shadowHeader, t.Shadow().String())
	}
	if d.Rule != "" {
		header.Set(ruleHeader, d.Rule)
	}
	for _, f := range reply.Header {
		header.Set(f.Name, f.Value)
	}
	// Not the client's status, which is one of success for gRPC and preflights.
	w.WriteHeader(max(reply.Status, http.StatusOK))
	_, _ = w.Write(reply.Body) // it fails if the proxy has left
}

// turnAwayNginx answers a copy of the withdrawn nginx include as if ccguard were down.
func (s *Server) turnAwayNginx(w http.ResponseWriter) {
	s.withdrawn.Do(func() {
		s.log.Error("nginx still uses ccguard's include, which is withdrawn: it guards nothing, and opens locations with `satisfy any`; " +
			"remove the lines that name ccguard from nginx's config, and pass requests through hop.Caddyfile, as docs/changelog.md says")
	})
	// The include serves the site after a 502 of nginx's own, but would turn ours into a 500.
	w.Header().Set("X-Accel-Redirect", "@ccguard_down")
	w.WriteHeader(http.StatusBadGateway)
}

// checkPolicy logs it if another policy decides than the one named.
func (s *Server) checkPolicy(named, used string) {
	if named == "" || named == used {
		return
	}
	name := strings.Clone(named[:min(len(named), longestLoggedName)])
	if last := s.lastUnknown.Swap(&name); last == nil || *last != name {
		s.log.Warn("the proxy names an unknown policy", zap.String("policy", name), zap.String("using", used))
	}
}
