package extauthz

import (
	"context"
	"net/http"
	"runtime"
	"sync"
	"time"

	"github.com/ccguard/ccguard/core"
	"github.com/ccguard/ccguard/internal/doors/bypath"
	"github.com/ccguard/ccguard/internal/envoywire"
	"github.com/ccguard/ccguard/internal/requests/request"
	"github.com/ccguard/ccguard/internal/requests/respond"
)

// largeCheck is the size past which a check may be costly. Few real ones are
// as large, which matters because under `sync strict` a turn includes the wait for Redis.
const largeCheck = 8 << 10

// behind answers a large check whose turn did not come in time. Left to time
// out, it would be admitted.
var behind = newFixedRefusal(&core.Reply{
	Status: http.StatusTooManyRequests,
	Header: []respond.Field{{Name: "Cache-Control", Value: "no-store"}, {Name: "Retry-After", Value: "1"}},
}, &envoywire.Metadata{Verdict: core.Shed.String()})

// turns has an element for each large check that is being decided. The others
// wait, so that they cannot take the processor from checks of ordinary size.
type turns chan struct{}

// newTurns leaves half of the cores free: with none, gRPC reads the next checks too late.
func newTurns() turns { return make(turns, max(runtime.GOMAXPROCS(0)/2, 1)) }

// take reports whether a turn came within half of the time that the check has left.
func (t turns) take(ctx context.Context, deadline time.Time) bool {
	select {
	case t <- struct{}{}:
		return true
	default:
	}
	var late <-chan time.Time
	if !deadline.IsZero() {
		late = time.After(time.Until(deadline) / 2)
	}
	select {
	case t <- struct{}{}:
		return true
	case <-late:
	case <-ctx.Done():
	}
	return false
}

// admit decides a check of the given size, or returns nil if ccguard is too far behind.
// Envoy stops waiting at the deadline, unless that is zero.
func (s *service) admit(ctx context.Context, deadline time.Time, view *core.Request, size int) *core.Ticket {
	if size > largeCheck {
		if !s.large.take(ctx, deadline) {
			s.log.Warn("refusing large requests, since their checks would time out")
			return nil
		}
		// A request over its `concurrency` must not wait on the turn of other keys.
		release := sync.OnceFunc(func() { <-s.large })
		defer release()
		(*request.Request)(view).OnPause(release)
	}
	view.MaxWait = maxWait(deadline)
	return bypath.Admit(s.guard, view)
}
