package testbed

import (
	"net"
	"os/exec"
	"sync"
	"testing"
)

func TestAnAddressIsFreeWhileProgramsStart(t *testing.T) {
	var starters sync.WaitGroup
	t.Cleanup(starters.Wait)
	for range 4 {
		starters.Go(func() {
			for t.Context().Err() == nil {
				if err := exec.CommandContext(t.Context(), "true").Run(); err != nil && t.Context().Err() == nil {
					t.Error(err)
					return
				}
			}
		})
	}
	for range 2000 {
		listener, err := net.Listen("tcp", FreeAddr(t))
		must(t, err)
		must(t, listener.Close())
	}
}
