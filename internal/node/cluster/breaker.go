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

// A breaker holds the session that requests may use. The first failure opens
// it, and only a new session that has passed its probe closes it, so no request
// is ever the one that finds out whether Redis is back.
type breaker struct {
	session atomic.Pointer[session] // nil while open
	log     *zap.Logger

	mu    sync.Mutex
	since time.Time
	cause string // empty until there has been a failure, and while closed
	trips uint64
}

func (b *breaker) close(s *session) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.since, b.cause = time.Now(), ""
	b.log.Info("redis is up: limits are shared")
	b.session.Store(s)
}

// open takes note of a failure, of a session or of an attempt to start one.
func (b *breaker) open(err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.session.Store(nil)
	news := b.cause == ""
	if b.cause = describe(err); news {
		b.since, b.trips = time.Now(), b.trips+1
		b.log.Warn("redis is down: limits are not shared", zap.String("error", b.cause))
	}
}

func (b *breaker) report(h *Health) {
	b.mu.Lock()
	defer b.mu.Unlock()
	h.Up, h.Since, h.Error, h.Trips = b.session.Load() != nil, b.since, b.cause, b.trips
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
