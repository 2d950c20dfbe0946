package extauthz

import (
	"cmp"
	"errors"
	"io"
	"strings"

	"go.uber.org/zap"
	"google.golang.org/grpc"

	"github.com/ccguard/ccguard/core"
	"github.com/ccguard/ccguard/internal/envoywire"
	"github.com/ccguard/ccguard/internal/requests/respond"
)

// streamAccessLogs is the handler of AccessLogService.StreamAccessLogs.
func (s *service) streamAccessLogs(_ any, stream grpc.ServerStream) error {
	var received frame
	for {
		if err := s.receive(stream.RecvMsg, &received); errors.Is(err, io.EOF) {
			return stream.SendMsg(s.message(&frame{}))
		} else if err != nil {
			return err
		}
		err := envoywire.ScanOutcomes(received.bytes(), s.report)
		received.Free()
		if err != nil {
			return errMalformed
		}
	}
}

// report tells a policy how a request fares. Another node may have admitted it.
func (s *service) report(o envoywire.Outcome) {
	response := core.Response{Status: o.Status, Latency: o.Latency, Pending: o.Pending, Stream: o.Stream, Duration: o.Duration}
	if !o.Pending { // Envoy records no status for a client that left before its response
		response.Status = cmp.Or(o.Status, respond.StatusClientGone)
	}
	if s.guard.Report(o.Policy, o.Receipt, response) != nil {
		s.log.Warn("ignoring an access log entry with an unreadable receipt", zap.String("policy", strings.Clone(o.Policy)))
	}
}
