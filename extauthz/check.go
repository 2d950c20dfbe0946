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

	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/envoywire"
	"github.com/ccguard/ccguard/internal/requests/request"
	"github.com/ccguard/ccguard/internal/requests/respond"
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
		&respond.Reply{Status: http.StatusInternalServerError}, &envoywire.Metadata{}))}}
)

// replyRoom is what a response takes beside its body, with room to spare. It is
// over the size below which gRPC does not pool buffers.
const replyRoom = 2 << 10

// call is the scratch space of one check.
type call struct {
	received frame
	check    envoywire.CheckRequest
	header   func(string) []string
	request  request.Request
	decision engine.Decision
	reply    respond.Reply
	receipt  []byte
}

var calls = sync.Pool{New: func() any {
	c := new(call)
	c.header = c.check.Values
	return c
}}

// check is the handler of Authorization.Check.
func (s *Server) check(_ any, ctx context.Context, receive func(any) error, _ grpc.UnaryServerInterceptor) (response any, err error) {
	c := calls.Get().(*call)
	if err := receive(&c.received); err != nil {
		return nil, err
	}
	defer func() {
		if cause := recover(); cause != nil {
			s.log.Error("check failed; answering 500", zap.Any("panic", cause), zap.Stack("stack"))
			response, err = broken, nil
			return
		}
		c.received.Free()
		calls.Put(c)
	}()

	if c.check.Scan(c.received.bytes()) != nil {
		return nil, errMalformed
	}
	policy := s.policy(c.check.Policy)
	if policy == nil {
		return nil, errNoPolicy
	}
	c.decide(ctx, policy)
	return c.answer(s.engine, policy), nil
}

func (c *call) decide(ctx context.Context, policy *engine.Policy) {
	c.request = request.Request{
		Method:     c.check.Method,
		Host:       c.check.Host,
		Target:     c.check.Path,
		HeaderFunc: c.header,
		// Even with encode_raw_headers, Envoy joins the headers that it knows.
		JoinedHeaders: true,
		MaxWait:       maxHold(ctx),
	}
	if c.check.Peer != "" {
		// What is not an IP address counts as none, as on a unix socket.
		c.request.Peer, _ = netip.ParseAddr(c.check.Peer)
	}
	policy.Decide(&c.request, &c.decision)
	if c.decision.Verdict == engine.Delay && policy.Hold(ctx, &c.decision) != nil {
		c.decision.Verdict = engine.Reject
	}
}

// maxHold returns the longest wait after which the answer still reaches Envoy in
// time. Envoy's timer started before the call was sent, and a busy machine wakes
// us late, so a tenth of the time and 10 ms are kept back.
func maxHold(ctx context.Context) time.Duration {
	deadline, ok := ctx.Deadline()
	if !ok {
		return 0
	}
	left := time.Until(deadline)
	return max(left-left/10-10*time.Millisecond, time.Nanosecond)
}

func (c *call) answer(e *engine.Engine, policy *engine.Policy) *frame {
	d := &c.decision
	// A refusal gets no receipt, so it never comes back as the origin's response.
	observed := !d.Verdict.Refuses() && d.Receipt.Wanted()
	if d.Verdict == engine.Allow && d.Shadow == engine.Allow && len(d.Quotas) == 0 && !observed {
		return allowed
	}

	metadata := envoywire.Metadata{Verdict: d.Verdict.String(), Rule: d.Rule, Policy: policy.Name()}
	if d.Shadow != engine.Allow {
		metadata.Shadow = d.Shadow.String()
	}
	if observed {
		c.receipt = d.Receipt.Append(c.receipt[:0])
		metadata.Receipt = c.receipt
	}
	c.reply.Build(e, policy, &c.request, d)

	pool := mem.DefaultBufferPool()
	buf := pool.Get(len(c.reply.Body) + replyRoom)
	*buf = envoywire.AppendResponse((*buf)[:0], &c.reply, &metadata)
	return &frame{mem.BufferSlice{mem.NewBuffer(buf, pool)}}
}
