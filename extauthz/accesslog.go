package extauthz

import (
	"cmp"
	"errors"
	"io"

	"go.uber.org/zap"
	"google.golang.org/grpc"

	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/envoywire"
)

// clientClosedRequest is the status that Caddy records for a client that left
// before its response. Envoy records none.
const clientClosedRequest = 499

// streamAccessLogs is the handler of AccessLogService.StreamAccessLogs.
func (s *Server) streamAccessLogs(_ any, stream grpc.ServerStream) error {
	var (
		received frame
		receipt  engine.Receipt
	)
	for {
		if err := stream.RecvMsg(&received); errors.Is(err, io.EOF) {
			return stream.SendMsg(&frame{})
		} else if err != nil {
			return err
		}
		err := envoywire.ScanOutcomes(received.bytes(), func(o envoywire.Outcome) { s.observe(o, &receipt) })
		received.Free()
		if err != nil {
			return errMalformed
		}
	}
}

// observe tells a policy how a request ended. Another node may have admitted it.
func (s *Server) observe(o envoywire.Outcome, receipt *engine.Receipt) {
	g := s.engine.Current()
	if g == nil {
		return
	}
	policy := g.Policy(o.Policy)
	if policy == nil {
		return // a reload removed it
	}
	if receipt.Parse(o.Receipt) != nil {
		s.log.Warn("ignoring an access log entry with an unreadable receipt", zap.String("policy", policy.Name()))
		return
	}
	policy.Observe(receipt, cmp.Or(o.Status, clientClosedRequest), o.Latency)
}
