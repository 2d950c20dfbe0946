//go:build !race

package caddymodule

import (
	"net/http"
	"testing"
)

func TestPlainAllowAllocatesNothing(t *testing.T) {
	for _, readsForwarded := range []bool{false, true} {
		h, v := handlerFor("sliding_window 1000000/s"), newVisit()
		h.readsForwarded = readsForwarded
		if n := testing.AllocsPerRun(1000, func() { v.serve(h) }); n != 0 || v.status != http.StatusOK {
			t.Errorf("reading the forwarded address %v: %v allocations, status %d", readsForwarded, n, v.status)
		}
	}
}
