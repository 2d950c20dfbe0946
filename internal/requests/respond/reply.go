// Package respond turns a decision into an HTTP response, the same for every
// front door.
package respond

import (
	"net/http"
	"strconv"
	"time"

	"github.com/ccguard/ccguard/internal/defences/challenge"
	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/requests/request"
)

// StatusClientGone stands for the response to a client that left before it, as in Caddy's and nginx's logs.
const StatusClientGone = engine.StatusClientGone

// Header names are in canonical form.
const (
	cacheControl   = "Cache-Control"
	contentType    = "Content-Type"
	retryAfter     = "Retry-After"
	securityPolicy = "Content-Security-Policy"
)

const (
	textType    = "text/plain; charset=utf-8"
	htmlType    = "text/html; charset=utf-8"
	problemType = "application/problem+json"
)

// Field is a response header. Its value may be kept.
type Field = struct{ Name, Value string }

// Reply is a refusal or, with Status 0, the headers to add to the origin's
// response. Build reuses its slices, so a caller that keeps a Reply around
// allocates nothing for a refusal without quota headers.
//
// core.Reply has the same fields, so the exported ones are supported for ever.
type Reply struct {
	Status int
	// Header has each name once.
	Header []Field
	// Body is valid until the next Build, and must not be changed.
	Body []byte

	buf []byte
}

// Build overwrites the reply with the one for d, which is p's decision on r.
// Nothing from r is repeated in it.
func (y *Reply) Build(e *engine.Engine, p *engine.Policy, r *request.Request, d *engine.Decision) {
	y.Status, y.Header, y.Body = 0, y.Header[:0], nil
	if len(d.Quotas) > 0 {
		y.addQuotas(p.Config().QuotaHeaders, d.Quotas)
	}
	if !d.Verdict.Refuses() {
		return
	}

	y.Status = http.StatusForbidden
	y.add(cacheControl, "no-store")
	if d.Verdict != engine.Denied {
		y.Status = http.StatusTooManyRequests
		y.add(retryAfter, decimal(d.RetryAfter()))
	}

	switch wants := negotiate(r); {
	case wants.html && d.Verdict == engine.Challenge && r.Navigation():
		c := p.Config().ChallengeSettings()
		y.add(securityPolicy, challenge.ContentSecurityPolicy)
		y.setBody(htmlType, e.Signer().AppendPage(y.buf[:0], r, e.WallNow(), c.Difficulty, time.Duration(c.PassTTL)))
	case wants.html && d.Verdict != engine.Challenge && d.Verdict != engine.Denied && len(p.RefusalPage()) > 0:
		y.add(contentType, htmlType)
		y.Body = p.RefusalPage()
	case wants.json:
		y.setBody(problemType, appendProblem(y.buf[:0], y.Status, d))
	default:
		y.setBody(textType, appendText(y.buf[:0], y.Status, d))
	}
}

// SetHeader puts the reply's header into h, keeping the quotas that another policy has announced there.
func (y *Reply) SetHeader(h http.Header) {
	values := make([]string, len(y.Header)) // one allocation for all
	keepLegacy := y.hasLooserQuota(h)
	for i, f := range y.Header {
		values[i] = f.Value
		switch f.Name {
		case rateLimitPolicy, rateLimit:
			if earlier := h[f.Name]; len(earlier) > 0 {
				values[i] = earlier[0] + separator + f.Value
			}
		case legacyLimit, legacyRemaining, legacyReset:
			if keepLegacy {
				continue
			}
		}
		h[f.Name] = values[i : i+1 : i+1]
	}
}

// longestUnchunked is the longest body for which net/http sets Content-Length by itself.
const longestUnchunked = 2048

// WriteBody writes a refusal's status and body, after SetHeader.
func (y *Reply) WriteBody(w http.ResponseWriter) {
	if len(y.Body) > longestUnchunked {
		w.Header()["Content-Length"] = []string{decimal(len(y.Body))}
	}
	w.WriteHeader(y.Status)
	_, _ = w.Write(y.Body) // a client that has gone is no error of the site's
}

func (y *Reply) add(name string, value string) {
	y.Header = append(y.Header, Field{name, value})
}

// setBody takes a body that was built in y.buf, which may have grown.
func (y *Reply) setBody(mediaType string, body []byte) {
	y.add(contentType, mediaType)
	y.Body, y.buf = body, body
}

func appendText(dst []byte, status int, d *engine.Decision) []byte {
	dst = append(dst, http.StatusText(status)...)
	dst = append(dst, ". "...)
	return append(appendAdvice(dst, d), '\n')
}

// appendProblem appends the problem details of RFC 9457.
func appendProblem(dst []byte, status int, d *engine.Decision) []byte {
	dst = append(dst, `{"type":"about:blank","title":"`...)
	dst = append(dst, http.StatusText(status)...)
	dst = append(dst, `","status":`...)
	dst = strconv.AppendInt(dst, int64(status), 10)
	dst = append(dst, `,"detail":"`...)
	return append(appendAdvice(dst, d), "\"}\n"...)
}

// appendAdvice says what the client can do.
func appendAdvice(dst []byte, d *engine.Decision) []byte {
	seconds := d.RetryAfter()
	switch {
	case d.Verdict == engine.Denied && d.Rule != "":
		return append(dst, "This site does not accept this request."...)
	case d.Verdict == engine.Denied:
		return append(dst, "This site does not accept requests from your address."...)
	case seconds == 1:
		return append(dst, "Try again in 1 second."...)
	}
	dst = append(dst, "Try again in "...)
	dst = strconv.AppendInt(dst, int64(seconds), 10)
	return append(dst, " seconds."...)
}
