package forwardauth

import (
	"errors"
	"net/http"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/ccguard/ccguard/core"
	"github.com/ccguard/ccguard/internal/requests/request"
	"github.com/ccguard/ccguard/internal/requests/respond"
)

// The headers that the shipped configs read or set.
const (
	verdictHeader = "Ccguard-Verdict"
	ruleHeader    = "Ccguard-Rule"
	shadowHeader  = "Ccguard-Shadow"
	receiptHeader = "Ccguard-Receipt"
	causeHeader   = "Ccguard-Refusal"
	maxWaitHeader = "Ccguard-Max-Wait"
)

// traefikWait is within the 30 s after which Traefik gives a call up.
const traefikWait = 25 * time.Second

var (
	errMaxWait = errors.New(maxWaitHeader + " must be a duration, such as 1100ms")
	errPanic   = errors.New("ccguard could not decide this request")
)

// answer writes the answer to c's call. nginx admits a request whose call gets
// no answer, so every failure has one, which nginx turns into a 500.
func (s *Server) answer(c *conn) {
	defer func() {
		if cause := recover(); cause != nil {
			s.log.Error("check failed; answering 500", zap.Any("panic", cause), zap.Stack("stack"))
			c.fail(http.StatusInternalServerError, errPanic)
		}
	}()
	route, policy := s.check, strings.TrimPrefix(c.path, "/")
	if name, ok := strings.CutPrefix(policy, "nginx/check/"); ok {
		route, policy = s.checkForNginx, name
	} else if name, ok := strings.CutPrefix(policy, "nginx/refusal/"); ok {
		route, policy = s.refuseForNginx, name
	}
	view, err := c.describe(policy)
	if err == nil {
		err = route(c, view)
	}
	if err != nil {
		s.log.Error("forward_auth got a call that it cannot read", zap.Error(err))
		c.fail(http.StatusBadRequest, err)
	}
}

// check answers a proxy that relays a refusal whole, and reports no responses.
func (s *Server) check(c *conn, view core.Request) error {
	if view.Method == "" || view.Target == "" {
		return errNoTarget
	}
	view.MaxWait = traefikWait
	(*request.Request)(&view).ExpectNoReport()
	t := s.guard.Admit(&view)
	defer t.Finish()
	s.settle(c, t, view.Policy)
	// Not the client's status, which is one of success for gRPC and preflights.
	reply := t.Reply()
	c.begin(max(reply.Status, http.StatusOK))
	c.addDecision(t)
	c.endWith(reply)
	return nil
}

// checkForNginx answers auth_request, which keeps only 401 and 403 of all
// refusals, and no body. Of the two, 401 meets fewer of a site's error pages.
func (s *Server) checkForNginx(c *conn, view core.Request) (err error) {
	if view.MaxWait, err = time.ParseDuration(c.value(maxWaitHeader)); err != nil {
		return errMaxWait
	}
	t := s.guard.Admit(&view)
	defer t.Finish()
	s.settle(c, t, view.Policy)
	reply := (*respond.Reply)(t.Reply())
	if reply.Status == 0 {
		c.begin(http.StatusNoContent)
		c.add(receiptHeader, s.receipt(t))
	} else {
		c.begin(http.StatusUnauthorized)
		c.add(causeHeader, reply.Cause())
	}
	c.addDecision(t)
	for _, f := range reply.Header {
		if reply.Status == 0 || respond.IsQuota(f.Name) { // the refusal will have the others
			c.add(f.Name, f.Value)
		}
	}
	c.end(nil)
	return nil
}

// refuseForNginx answers with what the client is to get.
func (s *Server) refuseForNginx(c *conn, view core.Request) error {
	p := s.selector.Lookup(view.Policy)
	if p == nil {
		p = s.selector.Policy()
	}
	if p == nil {
		return errors.New("ccguard has no policy for this request")
	}
	if err := c.refusal.Rebuild(s.selector.Engine(), p, (*request.Request)(&view), c.value(causeHeader)); err != nil {
		return err
	}
	c.begin(c.refusal.ClientStatus())
	c.endWith((*core.Reply)(&c.refusal))
	return nil
}

// longestLoggedName bounds a name that no policy has.
const longestLoggedName = 100

// settle waits for a request's turn, and logs it if another policy decides than the one named.
func (s *Server) settle(c *conn, t *core.Ticket, named string) {
	if named != "" && named != t.Policy() {
		name := strings.Clone(named[:min(len(named), longestLoggedName)])
		if last := s.lastUnknown.Swap(&name); last == nil || *last != name {
			s.log.Warn("the proxy names an unknown policy", zap.String("policy", name), zap.String("using", t.Policy()))
		}
	}
	if t.Decision().Verdict == core.Delay {
		ctx, stop := c.watch(s.serving)
		defer stop()
		_ = t.Wait(ctx) // a wait that fails is a refusal
	}
}

// addDecision is for the proxy's log. A plain allow adds nothing.
func (c *conn) addDecision(t *core.Ticket) {
	d := t.Decision()
	if d.Verdict != core.Allow {
		c.add(verdictHeader, d.Verdict.String())
	}
	if t.Shadow() != core.Allow {
		c.add(shadowHeader, t.Shadow().String())
	}
	c.add(ruleHeader, d.Rule)
}

func (c *conn) endWith(reply *core.Reply) {
	for _, f := range reply.Header {
		c.add(f.Name, f.Value)
	}
	c.end(reply.Body)
}
