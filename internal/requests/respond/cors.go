package respond

import (
	"regexp"
	"slices"
	"strings"

	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/requests/request"
)

const (
	allowOrigin      = "Access-Control-Allow-Origin"
	allowCredentials = "Access-Control-Allow-Credentials"
	allowMethods     = "Access-Control-Allow-Methods"
	allowHeaders     = "Access-Control-Allow-Headers"
	exposeHeaders    = "Access-Control-Expose-Headers"

	draft10Names = rateLimitPolicy + separator + rateLimit
	legacyNames  = legacyLimit + separator + legacyRemaining + separator + legacyReset
	refusalNames = retryAfter + separator + challengeHeader + separator + draft10Names + separator + legacyNames + separator + grpcNames
)

var (
	quotaNames = map[string]string{config.QuotaDraft10: draft10Names, config.QuotaLegacy: legacyNames}

	requestMethod  = request.HeaderName("Access-Control-Request-Method")
	requestHeaders = request.HeaderName("Access-Control-Request-Headers")
	tokenList      = regexp.MustCompile("^[\\w!#$%&'*+.^`|~, -]+$")
)

// longestTokenList bounds what a preflight gets repeated.
const longestTokenList = 1024

// allowedOrigin returns the entry of cors that covers r's origin, or "".
func allowedOrigin(cors []string, r *request.Request) string {
	if len(cors) == 0 {
		return ""
	}
	origin := r.OriginHeader()
	i := slices.IndexFunc(cors, func(allowed string) bool { return allowed == origin || allowed == config.AnyOrigin })
	if origin == "" || i < 0 {
		return ""
	}
	return cors[i]
}

// addCORS lets a script read the refusal.
//
// A refused preflight is granted without asking the origin. Otherwise the script
// would never send its request, which may well have quota, nor learn why.
func (y *Reply) addCORS(origin string, r *request.Request) {
	y.add(allowOrigin, origin)
	if origin != config.AnyOrigin {
		y.add(allowCredentials, "true")
	}
	if !r.Preflight() {
		y.add(exposeHeaders, refusalNames)
		return
	}
	y.protocol = preflight
	y.grant(allowMethods, r.Header(requestMethod))
	y.grant(allowHeaders, r.Header(requestHeaders))
}

// grant repeats what a preflight asks for. A wildcard would cover neither cookies nor Authorization.
func (y *Reply) grant(name, asked string) {
	if len(asked) <= longestTokenList && tokenList.MatchString(asked) {
		y.add(name, strings.Clone(asked))
	}
}
