// Package extauthz is ccguard's front door for Envoy: ext_authz v3 with the Access
// Log Service, and ext_proc v3. It only translates between Envoy's messages and a core.Guard.
//
// [NewServer] makes a gRPC server tuned for them, with health checks. It is what
// an `ext_authz` line runs. [Register] adds them to a server of the caller's.
//
// A route can name another policy of the Guard's rule file, in the context
// extension "policy" or, for ext_proc, in the gRPC metadata "ccguard-policy".
package extauthz

import (
	"context"
	"crypto/tls"
	"errors"
	"math"
	"net"
	"time"

	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"

	"github.com/ccguard/ccguard/core"
)

const (
	// streamWorkers is how many calls run on goroutines whose stacks have already
	// grown. Further calls get new ones, so held requests starve nobody.
	streamWorkers = 256
	// Fixed windows spare the pings with which gRPC would size them.
	streamWindow     = 1 << 20
	connectionWindow = 16 << 20
	// linger is how long Shutdown goes on following the responses of ext_proc.
	linger = 3 * time.Second
)

// Server answers Envoy with a Guard's decisions.
type Server struct {
	service *service
	grpc    *grpc.Server
	health  *health.Server

	running     context.Context
	stop, letGo context.CancelFunc
}

// NewServer returns a server that must be ended with Shutdown. With a nil
// tlsConfig it speaks plain text. log may be nil.
func NewServer(guard *core.Guard, log *zap.Logger, tlsConfig *tls.Config) *Server {
	s := &Server{service: newService(guard, log), health: health.NewServer()}
	s.running, s.stop = context.WithCancel(context.Background())
	following, letGo := context.WithCancel(context.Background())
	s.service.letGo, s.letGo = following.Done(), letGo

	options := []grpc.ServerOption{
		grpc.ForceServerCodecV2(newCodec()),
		grpc.NumStreamWorkers(streamWorkers),
		grpc.StaticStreamWindowSize(streamWindow),
		grpc.StaticConnWindowSize(connectionWindow),
		// Envoy limits the headers and body that it sends. A lower limit here would
		// fail the check, and so let through whoever sends enough.
		grpc.MaxRecvMsgSize(math.MaxInt32),
		// By default gRPC hangs up on an Envoy that has connection_keepalive.
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: time.Nanosecond, PermitWithoutStream: true}),
		grpc.StreamInterceptor(s.untilShutdown),
	}
	if tlsConfig != nil {
		options = append(options, grpc.Creds(credentials.NewTLS(tlsConfig)))
	}
	s.grpc = grpc.NewServer(options...)
	s.service.register(s.grpc)
	grpc_health_v1.RegisterHealthServer(s.grpc, s.health)
	for _, name := range []string{authorizationService, accessLogService, processorService} {
		s.health.SetServingStatus(name, grpc_health_v1.HealthCheckResponse_SERVING)
	}
	return s
}

// Serve answers connections until Shutdown, closes l, and returns nil. It returns
// an error if l fails.
func (s *Server) Serve(l net.Listener) error {
	if err := s.grpc.Serve(l); !errors.Is(err, grpc.ErrServerStopped) {
		return err
	}
	return nil
}

// Drain fails the health checks, so that Envoy turns to other replicas before
// Shutdown. Everything else is still answered.
func (s *Server) Drain() { s.health.Shutdown() }

// Shutdown stops listening and waits for the checks in flight, held ones
// included. When ctx ends it drops those that remain. A response that ext_proc
// follows gets three seconds to end, and then goes on without us.
func (s *Server) Shutdown(ctx context.Context) {
	s.Drain()
	s.stop()
	defer time.AfterFunc(linger, s.letGo).Stop()
	defer context.AfterFunc(ctx, s.grpc.Stop)()
	s.grpc.GracefulStop()
}

// untilShutdown ends a stream at Shutdown, which would otherwise wait for ever:
// Envoy never ends an access log or a health watch. Ending the stream also ends
// the handler's wait on it.
func (s *Server) untilShutdown(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	if info.FullMethod == "/"+processorService+"/Process" { // which has a check to answer first
		return handler(service, stream)
	}
	ended := s.running
	if info.FullMethod == grpc_health_v1.Health_Watch_FullMethodName {
		told, tell := context.WithCancel(context.Background())
		defer tell()
		ended, stream = told, healthWatch{stream, s.running, tell}
	}
	done := make(chan error, 1)
	go func() { done <- handler(service, stream) }()
	select {
	case err := <-done:
		return err
	case <-ended.Done():
		return errShuttingDown
	}
}

// healthWatch holds off the end of its stream until the watcher has been told
// that the service is not serving.
type healthWatch struct {
	grpc.ServerStream
	running context.Context
	end     context.CancelFunc
}

func (w healthWatch) SendMsg(m any) error {
	err := w.ServerStream.SendMsg(m)
	if reply, ok := m.(*grpc_health_v1.HealthCheckResponse); ok && reply.GetStatus() != grpc_health_v1.HealthCheckResponse_SERVING {
		stop := context.AfterFunc(w.running, w.end)
		context.AfterFunc(w.Context(), func() { stop() })
	}
	return err
}
