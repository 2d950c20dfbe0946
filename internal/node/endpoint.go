package node

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"go.uber.org/zap"

	"github.com/ccguard/ccguard/core"
	"github.com/ccguard/ccguard/internal/node/admin"
)

const (
	// retireGrace is how long a listener that a reload removed may finish its calls.
	retireGrace = 10 * time.Second
	// adminTimeout and adminHeaderBytes bound what one caller of the admin listener can hold.
	adminTimeout     = 30 * time.Second
	adminHeaderBytes = 32 << 10
)

// Role is the name of the line that configures a listener.
type Role string

// The roles. The node serves admin itself.
const (
	ExtAuthz    Role = "ext_authz"
	ForwardAuth Role = "forward_auth"
	adminRole   Role = "admin"
)

// Server answers the connections of one listener.
type Server interface {
	// Serve returns after Shutdown, or when the listener fails.
	Serve(net.Listener) error
	// Shutdown waits for the calls in flight, and drops them when ctx ends.
	Shutdown(ctx context.Context)
}

// NewServer makes a front door's Server. The guard follows the configuration in force.
type NewServer func(*core.Guard, *zap.Logger) Server

// listenerID identifies a listener across reloads.
type listenerID struct {
	role    Role
	address string
}

// endpoint is a bound socket and its server. TLS and the token are looked up in
// its revision at each use, so changing them needs no new socket.
type endpoint struct {
	net.Listener
	revision atomic.Pointer[Revision] // the newest that listens here
	retired  atomic.Bool
	server   Server
	serving  sync.WaitGroup
}

// bind returns a socket for each listener that has none yet. On an error it binds nothing.
func (n *Node) bind(listeners []listenerID) (map[listenerID]net.Listener, error) {
	listen := Listen
	if n.options.Listen != nil {
		listen = n.options.Listen
	}
	sockets := map[listenerID]net.Listener{}
	for _, p := range listeners {
		if n.endpoints[p] != nil {
			continue
		}
		socket, err := listen(p.address)
		if err != nil {
			for _, bound := range sockets {
				_ = bound.Close()
			}
			if errors.Is(err, syscall.EADDRINUSE) && len(n.endpoints) > 0 {
				err = fmt.Errorf("%w (a port that ccguard itself holds can move to another address only by a restart)", err)
			}
			return nil, fmt.Errorf("%s %s: %w", p.role, p.address, err)
		}
		sockets[p] = socket
	}
	return sockets, nil
}

func (n *Node) serve(p listenerID, socket net.Listener, r *Revision) *endpoint {
	e := &endpoint{Listener: socket}
	e.revision.Store(r)
	if p.role == adminRole {
		e.server = n.newAdminServer(func() string { return e.revision.Load().token })
	} else {
		e.server = n.options.Servers[p.role](n.Guard(""), n.events.sampled)
	}
	log := n.events.log.With(zap.String("listener", string(p.role)), zap.Stringer("address", socket.Addr()))
	log.Info("listening")
	e.serving.Go(func() {
		if err := e.server.Serve(secured{e, p.role}); !e.retired.Load() {
			log.Error("listener failed", zap.Error(err))
		}
	})
	return e
}

// adminServer is the Server of the admin listener.
type adminServer struct {
	*http.Server
	drainer
}

func (n *Node) newAdminServer(token func() string) adminServer {
	p := &probes{next: admin.NewSite(n.backend(), token), warm: n.warm}
	return adminServer{&http.Server{
		Handler:        p,
		ReadTimeout:    adminTimeout,
		WriteTimeout:   adminTimeout,
		MaxHeaderBytes: adminHeaderBytes,
		ErrorLog:       zap.NewStdLog(n.events.sampled),
	}, p}
}

func (s adminServer) Shutdown(ctx context.Context) {
	_ = s.Server.Shutdown(ctx) // Close ends whatever it gave up on
	_ = s.Close()
}

// reconcileEndpoints gives each endpoint to the newest revision that wants it, and retires the rest.
func (n *Node) reconcileEndpoints() {
	for p, e := range n.endpoints {
		var newest *Revision
		for _, r := range n.revisions {
			if slices.Contains(r.listeners, p) {
				newest = r
			}
		}
		if newest != nil {
			e.revision.Store(newest)
			continue
		}
		delete(n.endpoints, p)
		e.retired.Store(true)
		_ = e.Close() // at once, so that the next revision can have the address
		n.draining.Go(func() {
			ctx, cancel := context.WithTimeout(n.drainCtx, retireGrace)
			defer cancel()
			e.server.Shutdown(ctx)
			e.serving.Wait()
		})
	}
}

// secured puts each new ext_authz connection under the TLS settings of the moment, if any.
type secured struct {
	*endpoint
	role Role
}

func (s secured) Accept() (net.Conn, error) {
	conn, err := s.Listener.Accept()
	if certificates := s.revision.Load().tls; err == nil && certificates != nil && s.role == ExtAuthz {
		conn = tls.Server(conn, certificates.current.Load())
	}
	return conn, err
}
