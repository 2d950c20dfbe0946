//go:build !race

package sim

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/ccguard/ccguard/internal/tests/drill/load"
)

func TestAGuardThatDisturbsPeaceMissesItsTargets(t *testing.T) {
	peace := load.Scenarios[slices.IndexFunc(load.Scenarios, (*load.Scenario).Peaceful)]
	for target, serve := range map[load.Target]func(http.Handler, http.ResponseWriter, *http.Request){
		load.HeldInPeace: func(origin http.Handler, w http.ResponseWriter, r *http.Request) {
			time.Sleep(time.Millisecond)
			origin.ServeHTTP(w, r)
		},
		load.RefusedInPeace: func(_ http.Handler, w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusTooManyRequests)
		},
		// This one hides Hijack and Flush.
		load.BelowBare: func(origin http.Handler, w http.ResponseWriter, r *http.Request) {
			origin.ServeHTTP(struct{ http.ResponseWriter }{w}, r)
		},
	} {
		misses := Run(t, peace, 1, func(_ *testing.T, _ string, origin http.Handler) http.Handler {
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { serve(origin, w, r) })
		}).Misses()
		if !slices.ContainsFunc(misses, func(m load.Miss) bool { return m.Target == target }) {
			t.Errorf("missed %v, want %s", misses, target)
		}
	}
}
