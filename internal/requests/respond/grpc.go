package respond

import (
	"strings"
	"sync/atomic"

	"github.com/ccguard/ccguard/internal/engine"
)

const (
	grpcType    = "application/grpc"
	grpcWebType = grpcType + "-web"

	grpcStatus   = "Grpc-Status"
	grpcMessage  = "Grpc-Message"
	grpcPushback = "Grpc-Retry-Pushback-Ms"
	grpcNames    = grpcStatus + separator + grpcMessage

	permissionDenied, resourceExhausted = "7", "8"
)

// grpcWording is what a gRPC caller is told of a kind of refusal.
type grpcWording struct {
	of                refusalKind
	message, pushback string
}

// refusalKind is all that the text of a refusal depends on.
type refusalKind struct {
	status, seconds int
	byRule          bool
}

// grpcWordings remembers the latest ones, for the same reason as decimals.
var grpcWordings [256]atomic.Pointer[grpcWording]

// setGRPC makes the refusal a gRPC response that is all trailers.
func (y *Reply) setGRPC(mediaType string, d *engine.Decision) {
	seconds := d.RetryAfter()
	kind := refusalKind{y.Status, seconds, d.Rule != ""}
	slot := &grpcWordings[seconds%len(grpcWordings)]
	w := slot.Load()
	if w == nil || w.of != kind {
		// The text has nothing that gRPC would escape. A negative pushback means not to retry.
		w = &grpcWording{kind, string(appendText(nil, y.Status, d)), "-1"}
		if seconds > 0 {
			w.pushback = decimal(seconds) + "000"
		}
		slot.Store(w)
	}
	code, answerType := resourceExhausted, grpcType
	if d.Verdict == engine.Denied {
		code = permissionDenied
	}
	if strings.HasPrefix(mediaType, grpcWebType) {
		answerType = grpcWebType
	}
	y.protocol = grpc
	y.add(contentType, answerType)
	y.add(grpcStatus, code)
	y.add(grpcMessage, w.message)
	y.add(grpcPushback, w.pushback)
}
