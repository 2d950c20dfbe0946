// Package forwardauth is ccguard's front door for proxies that ask over HTTP.
// It only translates between their calls and a core.Guard.
//
// A call has the client's headers, and X-Forwarded-Method, -Host, -Uri and -For,
// whose last address is the proxy's peer. Its path may end in a policy's name:
//
//	/<policy>                 2xx, or the refusal. This is Traefik's forwardAuth.
//	/nginx/check/<policy>     204 with a receipt, or 401 with the refusal's cause.
//	/nginx/refusal/<policy>   The refusal for such a cause, with nothing counted.
//
// nginx sends each receipt back in a syslog datagram, with the response.
package forwardauth

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/ccguard/ccguard/core"
	"github.com/ccguard/ccguard/internal/engine/selector"
)

// acceptPause follows a failure to accept, such as for lack of descriptors.
const acceptPause = 50 * time.Millisecond

// Server answers proxies with a Guard's decisions.
type Server struct {
	guard    *core.Guard
	selector *selector.Selector
	log      *zap.Logger
	// lastUnknown is the name last logged as no policy's.
	lastUnknown atomic.Pointer[string]

	// Shutdown ends accepting, and then ends serving if calls take too long.
	accepting, serving   context.Context
	stopAccepting, abort context.CancelFunc
	mu                   sync.Mutex // keeps connections from growing once Shutdown waits
	connections          sync.WaitGroup
}

// NewServer returns a server that must be ended with Shutdown. log must be
// sampled, since whatever one call can make it say, a flood of them can.
func NewServer(guard *core.Guard, log *zap.Logger) *Server {
	s := &Server{guard: guard, selector: (*selector.Selector)(guard), log: log}
	s.accepting, s.stopAccepting = context.WithCancel(context.Background())
	s.serving, s.abort = context.WithCancel(context.Background())
	return s
}

// Serve answers connections until l is closed, as Shutdown does.
func (s *Server) Serve(l net.Listener) error {
	defer context.AfterFunc(s.accepting, func() { _ = l.Close() })()
	for {
		socket, err := l.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return err
		case err != nil:
			s.log.Error("forward_auth cannot accept a connection", zap.Error(err))
			time.Sleep(acceptPause)
		default:
			s.start(socket)
		}
	}
}

func (s *Server) start(socket net.Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.accepting.Err() != nil {
		_ = socket.Close()
		return
	}
	s.connections.Go(func() {
		c := newConn(socket)
		defer c.Close()
		defer context.AfterFunc(s.accepting, c.interruptRead)()
		defer context.AfterFunc(s.serving, func() { _ = c.Close() })()
		for s.accepting.Err() == nil && c.exchange(s.answer) {
		}
	})
}

// Shutdown stops listening and waits for the calls under way, held ones
// included. When ctx ends it drops those that remain.
func (s *Server) Shutdown(ctx context.Context) {
	s.mu.Lock()
	s.stopAccepting()
	s.mu.Unlock()
	defer s.abort()
	defer context.AfterFunc(ctx, s.abort)()
	s.connections.Wait()
}
