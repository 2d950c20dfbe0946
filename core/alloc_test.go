//go:build !race

package core_test

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"time"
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
