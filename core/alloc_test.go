//go:build !race

package core_test

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/ccguard/ccguard/core"
)

func TestAnAllowedRequestAllocatesNothing(t *testing.T) {
	g := newGuard(t, perMinute(1_000_000), new(time.Time))
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil)
	handler := g.Middleware(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	for name, call := range map[string]func(){
		"DecideAddr": func() { g.DecideAddr(client) },
		"Decide":     func() { g.Decide(r) },
		"Middleware": func() { handler.ServeHTTP(w, r) },
	} {
		if n := testing.AllocsPerRun(1000, call); n != 0 {
			t.Errorf("%s: %v allocations", name, n)
		}
	}
}

func TestProtectAllocatesNothing(t *testing.T) {
	protected(t, 1, "protect", func(s *protectedSite) {
		r := &core.Request{Peer: client, Method: http.MethodGet, Target: "/api/items/17"}
		if n := testing.AllocsPerRun(1000, func() {
			ticket := s.guard.Admit(r)
			ticket.Report(core.Response{Status: http.StatusOK})
			ticket.Finish()
		}); n != 0 {
			t.Errorf("%v allocations", n)
		}
	})
}
