package cluster

import (
	"context"
	"errors"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
)

// A breaker holds the session that requests may use. A failure opens
// it, and only a new session that has passed its probe closes it, so no request
// is ever the one that finds out whether Redis is back. Each master of a Cluster
// has a breaker too, and Redis is up only while all are closed.
type breaker struct {
	session atomic.Pointer[session] // nil while open
	log     *zap.Logger

	mu    sync.Mutex
	up    bool
	since time.Time
	cause string // empty until there has been a failure, and while closed
	trips uint64
}

// report takes the state of a session that requests may use. cause says which of its masters are down, if any.
func (b *breaker) report(s *session, cause string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case s.ctx.Err() != nil:
		b.session.CompareAndSwap(s, nil)
	case b.session.Load() != s: // it is still starting
	case cause != "":
		b.down(cause)
	default:
		b.up, b.since, b.cause = true, time.Now(), ""
		b.log.Info("redis is up: limits are shared")
	}
}

// open takes note of a failure, of a session or of an attempt to start one.
func (b *breaker) open(err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.session.Store(nil)
	b.down(describe(err))
}

func (b *breaker) down(cause string) {
	news := b.cause == ""
	if b.up, b.cause = false, cause; news {
		b.since, b.trips = time.Now(), b.trips+1
		b.log.Warn("redis is down: limits are not shared", zap.String("error", cause))
	}
}

func (b *breaker) read(h *Health) {
	b.mu.Lock()
	defer b.mu.Unlock()
	h.Up, h.Since, h.Error, h.Trips = b.up && b.session.Load() != nil, b.since, b.cause, b.trips
}

// describe leaves out the addresses and arguments that an error may quote.
func describe(err error) string {
	if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		return "looking up the host: " + lookup.Err
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		err = op.Err
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return "no answer in time"
	}
	text, _, _ := strings.Cut(err.Error(), ", with args")
	return text
}
