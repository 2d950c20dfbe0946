package extauthz

import (
	"cmp"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"google.golang.org/grpc"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/ccguard/ccguard/core"
)

const (
	authorizationService = "envoy.service.auth.v3.Authorization"
	accessLogService     = "envoy.service.accesslog.v3.AccessLogService"
	processorService     = "envoy.service.ext_proc.v3.ExternalProcessor"
)

// Register adds Envoy's Authorization, AccessLogService and ExternalProcessor,
// answered by guard, to the caller's own gRPC server. log may be nil.
//
// Envoy admits a request whose check fails, so the server's MaxRecvMsgSize must
// fit all that Envoy sends. Envoy never ends an access log stream, so
// GracefulStop needs a deadline. Interceptors see each message as an
// emptypb.Empty whose unknown fields hold it: decoding it whole would fail on a
// header that is not UTF-8.
func Register(server grpc.ServiceRegistrar, guard *core.Guard, log *zap.Logger) {
	s := newService(guard, log)
	s.stockCodec = true
	s.register(server)
}

// service has the handlers of all of Envoy's services.
type service struct {
	guard   *core.Guard
	log     *zap.Logger
	unknown unknownPolicies
	large   turns
	// stockCodec means that the server's codec knows no frames.
	stockCodec bool
	// timed means that Envoy has been seen to tell ext_proc the origin's latency.
	timed atomic.Bool
	// letGo is closed when the responses in flight are to be followed no longer. It may be nil.
	letGo <-chan struct{}
}

func newService(guard *core.Guard, log *zap.Logger) *service {
	// Whatever one request can make us log, a flood of them can.
	sampled := zap.WrapCore(func(c zapcore.Core) zapcore.Core { return zapcore.NewSamplerWithOptions(c, time.Minute, 10, 0) })
	return &service{guard: guard, large: newTurns(), log: cmp.Or(log, zap.NewNop()).WithOptions(sampled)}
}

func (s *service) register(server grpc.ServiceRegistrar) {
	server.RegisterService(&grpc.ServiceDesc{
		ServiceName: authorizationService,
		Methods:     []grpc.MethodDesc{{MethodName: "Check", Handler: s.check}},
	}, nil)
	server.RegisterService(&grpc.ServiceDesc{
		ServiceName: accessLogService,
		Streams:     []grpc.StreamDesc{{StreamName: "StreamAccessLogs", Handler: s.streamAccessLogs, ClientStreams: true}},
	}, nil)
	server.RegisterService(&grpc.ServiceDesc{
		ServiceName: processorService,
		Streams:     []grpc.StreamDesc{{StreamName: "Process", Handler: s.process, ClientStreams: true, ServerStreams: true}},
	}, nil)
}

// receive reads the next message into f, undecoded.
func (s *service) receive(read func(any) error, f *frame) error {
	if !s.stockCodec {
		return read(f)
	}
	var m emptypb.Empty
	err := read(&m)
	f.setOpaque(&m)
	return err
}

// message returns what the server's codec sends as f's bytes.
func (s *service) message(f *frame) any {
	if !s.stockCodec {
		return f
	}
	defer f.Free()
	return opaque(f.Materialize())
}

// opaque returns a message that the stock codec encodes as the given bytes.
func opaque(encoded []byte) *emptypb.Empty {
	m := new(emptypb.Empty)
	m.ProtoReflect().SetUnknown(encoded)
	return m
}

func (f *frame) setOpaque(m *emptypb.Empty) {
	f.BufferSlice = append(f.BufferSlice[:0], mem.SliceBuffer(m.ProtoReflect().GetUnknown()))
}
