package extauthz

import (
	"context"

	"google.golang.org/grpc/metadata"
)

// The gRPC metadata that Envoy's config adds to a call. Envoy fills it in as it
// does an access log's line, and copies none of the client's headers into it.
const (
	originKey = "ccguard-origin"
	// The others tell ext_proc what ext_authz has in its call already.
	policyKey  = "ccguard-policy"
	peerKey    = "ccguard-peer"
	timeoutKey = "ccguard-timeout"
)

// callMetadata returns a key's last value, which is the route's if that has one.
func callMetadata(ctx context.Context, key string) string {
	values := metadata.ValueFromIncomingContext(ctx, key)
	if len(values) == 0 || values[len(values)-1] == "-" { // Envoy's mark for a value that it lacks
		return ""
	}
	return values[len(values)-1]
}
