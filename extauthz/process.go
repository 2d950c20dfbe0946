package extauthz

import (
	"cmp"
	"context"
	"net/netip"
	"sync"
	"time"

	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/status"

	"github.com/ccguard/ccguard/core"
	"github.com/ccguard/ccguard/internal/envoywire"
)

// defaultTimeout is the manual's message_timeout. Envoy does not tell ext_proc of its own.
const defaultTimeout = 1250 * time.Millisecond

// exchange is the scratch space of one ext_proc stream, which is one HTTP request.
type exchange struct {
	// The ticket refers to first and request until it is finished.
	first, later      frame
	request, response envoywire.ProcessingRequest
	header            func(string) []string // request.Values, kept since making it allocates
}

var exchanges = sync.Pool{New: func() any {
	x := new(exchange)
	x.header = x.request.Values
	return x
}}

// process is the handler of ExternalProcessor.Process. Once it has returned
// nil, Envoy goes on with the request and asks no more about it.
func (s *service) process(_ any, stream grpc.ServerStream) (err error) {
	x := exchanges.Get().(*exchange)
	if err := s.receive(stream.RecvMsg, &x.first); err != nil {
		return err
	}
	var t *core.Ticket
	defer func() {
		if cause := recover(); cause != nil {
			s.log.Error("check failed; answering 500", zap.Any("panic", cause), zap.Stack("stack"))
			err = stream.SendMsg(s.message(broken.process))
		}
	}()
	following := false
	defer func() {
		if !following {
			x.finish(t)
		}
	}()

	if x.request.Scan(x.first.bytes()) != nil {
		return errMalformed
	}
	if phase := x.request.Phase; phase != envoywire.RequestHeaders { // an earlier filter has answered the request
		return stream.SendMsg(s.message(fixed(envoywire.AppendContinue(nil, phase, nil))))
	}
	ctx := stream.Context()
	if t, err = s.decide(ctx, x); err != nil {
		return err
	} else if t == nil {
		return stream.SendMsg(s.message(behind.process))
	}
	_ = t.Wait(ctx) // a wait that fails is a refusal
	sent, follow := time.Now(), t.WantsReport() || t.Reply().Status == 0 && len(t.Reply().Header) > 0
	if err := stream.SendMsg(s.message(verdict(t, follow))); err != nil || !follow {
		return err
	}

	// Only this handler's return can end a wait for Envoy's next message, so another goroutine does the waiting.
	following = true
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		s.follow(stream, x, t, sent)
	}()
	select {
	case <-ended:
	case <-s.letGo:
	}
	return nil
}

// decide returns the ticket of the request that x has received, even with an error. It is nil if ccguard is too far behind.
func (s *service) decide(ctx context.Context, x *exchange) (*core.Ticket, error) {
	if err := ctx.Err(); err != nil { // Envoy has stopped waiting
		return nil, status.FromContextError(err).Err()
	}
	r := &x.request
	peer := cmp.Or(callMetadata(ctx, peerKey), r.Source)
	if peer == "" {
		// To go on would be to count all clients as one.
		s.log.Error("ext_proc must send the client's address as ccguard-peer or source.address; see envoy-ext-proc.yaml")
		return nil, errNoPeer
	}
	address, _ := netip.ParseAddrPort(peer) // a unix socket's peer has none
	named := callMetadata(ctx, policyKey)
	view := core.Request{
		Peer: address.Addr(), Method: r.Header(":method"), Host: r.Header(":authority"), Target: r.Header(":path"),
		HeaderFunc: x.header, JoinedHeaders: true,
		Policy: cmp.Or(named, r.GatewayRoute()), Origin: cmp.Or(callMetadata(ctx, originKey), r.Origin()),
	}
	t := s.admit(ctx, time.Now().Add(s.timeout(ctx)), &view, x.first.Len())
	if t == nil {
		return nil, nil
	}
	if named != "" { // most of a Gateway's routes have no policy of their name
		named = view.Policy
	}
	return t, s.checkPolicy(named, t.Policy())
}

// timeout returns how long Envoy waits for the verdict.
func (s *service) timeout(ctx context.Context) time.Duration {
	text := callMetadata(ctx, timeoutKey)
	if text == "" {
		return defaultTimeout
	}
	timeout, err := time.ParseDuration(text)
	if err != nil || timeout <= 0 {
		s.log.Warn("ccguard-timeout in Envoy's config must be a duration, such as 1.25s", zap.Duration("using", defaultTimeout))
		return defaultTimeout
	}
	return timeout
}

var (
	passed   = fixed(envoywire.AppendVerdict(nil, &core.Reply{}, nil, false))
	followed = fixed(envoywire.AppendVerdict(nil, &core.Reply{}, nil, true))
)

func verdict(t *core.Ticket, follow bool) *frame {
	switch plain := plainlyAllowed(t); {
	case plain && follow:
		return followed
	case plain:
		return passed
	}
	reply, metadata := t.Reply(), metadataOf(t)
	return pooled(len(reply.Body), func(dst []byte) []byte { return envoywire.AppendVerdict(dst, reply, &metadata, follow) })
}

// finish ends the ticket, which may be nil, and gives x back to the pool.
func (x *exchange) finish(t *core.Ticket) {
	if t != nil {
		t.Finish()
	}
	x.first.Free()
	exchanges.Put(x)
}
