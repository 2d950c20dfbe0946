package extauthz

import (
	"context"
	"net/http"
	"net/netip"
	"sync"
	"time"

	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/ccguard/ccguard/core"
	"github.com/ccguard/ccguard/internal/envoywire"
)

// Envoy takes a gRPC error for an outage and, failing open, admits the request.
// So these are only for what no client can bring about.
var (
	errMalformed    = status.Error(codes.InvalidArgument, envoywire.ErrMalformed.Error())
	errNoPolicy     = status.Error(codes.Unavailable, "ccguard has no policy for this request")
	errShuttingDown = status.Error(codes.Unavailable, "ccguard is shutting down")
)

var (
	allowed = &frame{mem.BufferSlice{mem.SliceBuffer(envoywire.Allow)}}
	// broken answers a request that made us panic. Admitting it would turn the
	// bug into a way past every rule.
	broken = &frame{mem.BufferSlice{mem.SliceBuffer(envoywire.AppendResponse(nil,
		&core.Reply{Status: http.StatusInternalServerError}, &envoywire.Metadata{}))}}
)

// replyRoom is what a response takes beside its body, with room to spare. It is
// over the size below which gRPC does not pool buffers.
const replyRoom = 2 << 10

// call is the scratch space of one check.
type call struct {
	received frame
	check    envoywire.CheckRequest
	header   func(string) []string // check.Values, kept since making it allocates
	receipt  []byte
}

var calls = sync.Pool{New: func() any {
	c := new(call)
	c.header = c.check.Values
	return c
}}

// check is the handler of Authorization.Check.
func (s *service) check(_ any, ctx context.Context, receive func(any) error, intercept grpc.UnaryServerInterceptor) (any, error) {
	c := calls.Get().(*call)
	if err := s.receive(receive, &c.received); err != nil {
		return nil, err
	}
	if intercept == nil {
		return s.handle(ctx, c)
	}
	info := &grpc.UnaryServerInfo{FullMethod: "/" + authorizationService + "/Check"}
	return intercept(ctx, opaque(c.received.bytes()), info, func(ctx context.Context, request any) (any, error) {
		// An interceptor may call this more than once.
		again := calls.Get().(*call)
		again.received.setOpaque(request.(*emptypb.Empty))
		return s.handle(ctx, again)
	})
}

// handle answers the check that c has received, and gives c back to the pool.
func (s *service) handle(ctx context.Context, c *call) (response any, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			s.log.Error("check failed; answering 500", zap.Any("panic", cause), zap.Stack("stack"))
			response, err = s.message(broken), nil
			return
		}
		c.received.Free()
		calls.Put(c)
	}()
	if err := ctx.Err(); err != nil { // Envoy has stopped waiting
		return nil, status.FromContextError(err).Err()
	}
	if c.check.Scan(c.received.bytes()) != nil {
		return nil, errMalformed
	}
	view := core.Request{
		Method: c.check.Method, Host: c.check.Host, Target: c.check.Path, HeaderFunc: c.header,
		JoinedHeaders: true, // even with encode_raw_headers, Envoy joins the headers that it knows
		Policy:        c.check.Policy,
	}
	if c.check.Peer != "" {
		// What is not an IP address counts as none, as on a unix socket.
		view.Peer, _ = netip.ParseAddr(c.check.Peer)
	}
	t := s.admit(ctx, &view, c.received.Len())
	if t == nil {
		s.log.Warn("refusing large requests, since their checks would time out")
		return s.message(behind), nil
	}
	defer t.Finish()
	if err := s.checkPolicy(view.Policy, t.Policy()); err != nil {
		return nil, err
	}
	_ = t.Wait(ctx) // a wait that fails is a refusal
	return s.message(c.answer(t)), nil
}

// maxWait returns the longest wait after which the answer still reaches Envoy in
// time. Envoy's timer started before the call was sent, and a busy machine wakes
// us late, so a tenth of the time and 10 ms are kept back.
func maxWait(ctx context.Context) time.Duration {
	deadline, ok := ctx.Deadline()
	if !ok {
		return 0
	}
	left := time.Until(deadline)
	return max(left-left/10-10*time.Millisecond, time.Nanosecond)
}

func (c *call) answer(t *core.Ticket) *frame {
	d, reply := t.Decision(), t.Reply()
	// A refusal has no receipt, so it never comes back as the origin's response.
	c.receipt = t.AppendReceipt(c.receipt[:0])
	if d.Verdict == core.Allow && t.Shadow() == core.Allow && len(reply.Header) == 0 && len(c.receipt) == 0 {
		return allowed
	}
	metadata := envoywire.Metadata{Verdict: d.Verdict.String(), Rule: d.Rule, Policy: t.Policy(), Receipt: c.receipt}
	if t.Shadow() != core.Allow {
		metadata.Shadow = t.Shadow().String()
	}

	pool := mem.DefaultBufferPool()
	buf := pool.Get(len(reply.Body) + replyRoom)
	*buf = envoywire.AppendResponse((*buf)[:0], reply, &metadata)
	return &frame{mem.BufferSlice{mem.NewBuffer(buf, pool)}}
}
