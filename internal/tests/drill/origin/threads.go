package origin

import (
	"context"
	"sync/atomic"
)

// threads are an application server's workers, which take requests in order of arrival.
// One may wait for a core, or for its client.
type threads struct {
	busy    chan struct{}
	waiting atomic.Int64
}

// take returns false if the backlog is full, or if ctx ends first.
func (t *threads) take(ctx context.Context) bool {
	defer t.waiting.Add(-1)
	if t.waiting.Add(1) > backlog {
		return false
	}
	select {
	case t.busy <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}

func (t *threads) release() { <-t.busy }
