package extauthz

import (
	"net/http"
	"time"

	"go.uber.org/zap"
	"google.golang.org/grpc"

	"github.com/ccguard/ccguard/core"
	"github.com/ccguard/ccguard/internal/envoywire"
	"github.com/ccguard/ccguard/internal/requests/respond"
)

const (
	// smallBody is a size that an ordinary client sends along with the header.
	smallBody = 64 << 10
	// noStall is too soon for an origin to have given up on a client.
	noStall = 100 * time.Millisecond
)

var headersPassed = fixed(envoywire.AppendContinue(nil, envoywire.ResponseHeaders, nil))

// follow reports the response to a request that was let through at the time sent,
// and finishes its ticket when that ends. The client waits for each answer here.
func (s *service) follow(stream grpc.ServerStream, x *exchange, t *core.Ticket, sent time.Time) {
	defer func() {
		if cause := recover(); cause != nil {
			s.log.Error("counting a response failed", zap.Any("panic", cause), zap.Stack("stack"))
		}
	}()
	defer x.finish(t)
	// Envoy ends the stream at the end of the response, or when the client hangs up.
	for more := true; more && s.receive(stream.RecvMsg, &x.later) == nil; {
		var answer *frame
		answer, more = s.observe(x, t, sent)
		x.later.Free()
		if answer == nil || stream.SendMsg(s.message(answer)) != nil {
			return
		}
	}
}

// observe takes in the message that x has just received. It returns the answer,
// which is nil for a malformed message, and whether there is more to wait for.
func (s *service) observe(x *exchange, t *core.Ticket, sent time.Time) (answer *frame, more bool) {
	r := &x.response
	if r.Scan(x.later.bytes()) != nil {
		return nil, false
	}
	if r.Phase != envoywire.ResponseHeaders {
		return fixed(envoywire.AppendContinue(nil, r.Phase, nil)), r.Phase != envoywire.ResponseTrailers
	}
	more = t.WantsReport() && !r.Ended
	t.Report(s.responseOf(x, time.Since(sent)))
	if headers := t.Reply().Header; len(headers) > 0 {
		return pooled(0, func(dst []byte) []byte { return envoywire.AppendContinue(dst, r.Phase, headers) }), more
	}
	return headersPassed, more
}

// responseOf keeps the time that the client took to send its body out of the origin's
// latency. ext_proc does not see that body end, so it goes by Envoy's own timing.
func (s *service) responseOf(x *exchange, elapsed time.Duration) core.Response {
	response := core.Response{Status: x.response.Status(), Latency: elapsed, Stream: x.response.Stream()}
	switch serviceTime, length := x.response.ServiceTime(), x.request.ContentLength(); {
	case serviceTime >= 0:
		if !s.timed.Load() {
			s.timed.Store(true)
		}
		// It is in whole milliseconds, rounded down.
		response.Latency = min(elapsed, serviceTime+time.Millisecond)
	case x.request.Ended || elapsed < noStall:
	case response.Status == http.StatusGatewayTimeout: // Envoy's timeout starts once it has the whole request
	case !s.timed.Load() && length >= 0 && length <= smallBody:
	default:
		// A client can bring a 5xx about by stalling.
		if response.Latency = -1; response.Status >= http.StatusInternalServerError {
			response.Status = respond.StatusClientGone
		}
	}
	return response
}
