package extauthz

import (
	"cmp"
	"context"
	"net/netip"
	"sync"
	"time"

	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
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
	errNoPeer       = status.Error(codes.Unavailable, "ccguard was not told the client's address")
	errShuttingDown = status.Error(codes.Unavailable, "ccguard is shutting down")
)

var allowed = fixed(envoywire.Allow)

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
			response, err = s.message(broken.check), nil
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
		Origin:        cmp.Or(c.check.Origin, callMetadata(ctx, originKey)),
	}
	if c.check.Peer != "" {
		// What is not an IP address counts as none, as on a unix socket.
		view.Peer, _ = netip.ParseAddr(c.check.Peer)
	}
	deadline, _ := ctx.Deadline()
	t := s.admit(ctx, deadline, &view, c.received.Len())
	if t == nil {
		return s.message(behind.check), nil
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
func maxWait(deadline time.Time) time.Duration {
	if deadline.IsZero() {
		return 0
	}
	left := time.Until(deadline)
	return max(left-left/10-10*time.Millisecond, time.Nanosecond)
}

func (c *call) answer(t *core.Ticket) *frame {
	reply := t.Reply()
	// A refusal has no receipt, so it never comes back as the origin's response.
	c.receipt = t.AppendReceipt(c.receipt[:0])
	if plainlyAllowed(t) && len(reply.Header) == 0 && len(c.receipt) == 0 {
		return allowed
	}
	metadata := metadataOf(t)
	metadata.Receipt = c.receipt
	return pooled(len(reply.Body), func(dst []byte) []byte { return envoywire.AppendResponse(dst, reply, &metadata) })
}
