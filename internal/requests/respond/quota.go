package respond

import (
	"cmp"
	"math"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/language/config"
)

const (
	rateLimitPolicy = "Ratelimit-Policy"
	rateLimit       = "Ratelimit"
	legacyPrefix    = "X-Ratelimit-"
	legacyLimit     = legacyPrefix + "Limit"
	legacyRemaining = legacyPrefix + "Remaining"
	legacyReset     = legacyPrefix + "Reset"
)

func (y *Reply) addQuotas(style string, quotas []engine.Quota) {
	switch style {
	case config.QuotaDraft10:
		y.addDraft10(quotas)
	case config.QuotaLegacy:
		y.addLegacy(quotas)
	}
}

// addDraft10 lists every rule. Rule names need no escaping.
func (y *Reply) addDraft10(quotas []engine.Quota) {
	b := y.buf[:0]
	for _, q := range quotas {
		if b = appendItem(b, q.Rule, ";q=", q.Limit); q.Window == 0 {
			b = append(b, `;qu="concurrent-requests"`...)
		} else {
			b = appendSeconds(b, ";w=", q.Window)
		}
	}
	cut := len(b)
	for _, q := range quotas {
		if b = appendItem(b, q.Rule, ";r=", q.Remaining); timed(q) {
			b = appendSeconds(b, ";t=", q.Reset)
		}
	}
	y.buf = b
	both := string(b)
	y.add(rateLimitPolicy, both[len(separator):cut])
	y.add(rateLimit, both[cut+len(separator):])
}

const separator = ", "

func appendItem(dst []byte, rule, countName string, count int) []byte {
	dst = append(dst, separator+`"`...)
	dst = append(append(dst, rule...), '"')
	return strconv.AppendInt(append(dst, countName...), int64(count), 10)
}

func appendSeconds(dst []byte, name string, d time.Duration) []byte {
	return strconv.AppendInt(append(dst, name...), int64(wholeSeconds(d)), 10)
}

// timed is false for a limit on concurrency that has not refused the request.
func timed(q engine.Quota) bool { return q.Window != 0 || q.Reset != 0 }

// addLegacy has room for one rule, and names the one that will refuse first.
// A limit on concurrency would nearly always be that one, and hide the others.
func (y *Reply) addLegacy(quotas []engine.Quota) {
	left := func(q engine.Quota) int {
		if !timed(q) {
			return math.MaxInt
		}
		return q.Remaining
	}
	q := slices.MinFunc(quotas, func(a, b engine.Quota) int {
		return cmp.Or(cmp.Compare(left(a), left(b)), cmp.Compare(b.Reset, a.Reset))
	})
	if !timed(q) {
		return
	}
	y.add(legacyLimit, decimal(q.Limit))
	y.add(legacyRemaining, decimal(q.Remaining))
	y.add(legacyReset, decimal(wholeSeconds(q.Reset)))
}

// hasLooserQuota reports whether the reply's legacy headers leave more requests than those in earlier.
func (y *Reply) hasLooserQuota(earlier http.Header) bool {
	i := slices.IndexFunc(y.Header, func(f Field) bool { return f.Name == legacyRemaining })
	if i < 0 || len(earlier[legacyRemaining]) == 0 {
		return false
	}
	theirs, err := strconv.Atoi(earlier[legacyRemaining][0])
	ours, _ := strconv.Atoi(y.Header[i].Value) // addLegacy wrote it
	return err == nil && theirs < ours
}

// wholeSeconds rounds up, so that a client that believes it stays in the limit.
func wholeSeconds(d time.Duration) int { return int((d + time.Second - 1) / time.Second) }
