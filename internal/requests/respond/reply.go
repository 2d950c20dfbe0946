// Package respond turns a decision into an HTTP response, the same for every
// front door.
package respond

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ccguard/ccguard/internal/defences/challenge"
	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/requests/page"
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
	setCookie      = "Set-Cookie"
	// challengeHeader tells a script that a pass would lift the refusal.
	challengeHeader = "Ccguard-Challenge"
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

	buf      []byte
	protocol protocol
	// packed is the start of Body, if WriteBody may compress it. Envoy takes only text.
	packed *page.Packed
	// upload means that a browser is still sending the form that Body answers.
	upload bool
}

// protocol is an exchange in which a refusal is a step, and must keep its form.
type protocol uint8

const (
	noProtocol protocol = iota
	proofOfWork
	grpc
	preflight
)

// Build overwrites the reply with the one for d, which is p's decision on r.
// Nothing from r is repeated in it, but for what a preflight asks for.
func (y *Reply) Build(e *engine.Engine, p *engine.Policy, r *request.Request, d *engine.Decision) {
	y.Status, y.Header, y.Body, y.protocol = 0, y.Header[:0], nil, noProtocol
	y.packed, y.upload = nil, false
	if len(d.Quotas) > 0 {
		y.addQuotas(p.Config().QuotaHeaders, d.Quotas)
	}
	if !d.Verdict.Refuses() {
		if len(d.Quotas) > 0 && allowedOrigin(p.Config().CORS, r) != "" {
			y.add(exposeHeaders, quotaNames[p.Config().QuotaHeaders])
		}
		return
	}

	y.Status = http.StatusTooManyRequests
	y.add(cacheControl, "no-store")
	if seconds := d.RetryAfter(); seconds > 0 {
		y.add(retryAfter, decimal(seconds))
	}
	switch d.Verdict {
	case engine.Denied:
		y.Status = denialStatus(d.Rule)
	case engine.Challenge:
		y.add(challengeHeader, "required")
	}
	if origin := allowedOrigin(p.Config().CORS, r); origin != "" {
		if y.addCORS(origin, r); y.protocol == preflight {
			return
		}
	}

	if mediaType := r.Header(requestType); strings.HasPrefix(mediaType, grpcType) {
		y.setGRPC(mediaType, d)
	} else {
		y.setContent(e, p, r, d)
	}
}

func denialStatus(rule string) int {
	switch rule {
	case engine.LongTarget:
		return http.StatusRequestURITooLong
	case engine.LongHeader:
		return http.StatusRequestHeaderFieldsTooLarge
	}
	return http.StatusForbidden
}

// setContent gives a refusal the body that suits its client.
func (y *Reply) setContent(e *engine.Engine, p *engine.Policy, r *request.Request, d *engine.Decision) {
	wants := negotiate(r)
	y.upload = wants.html && isUpload(r)
	waits := d.Room.Estimate > 0
	if waits {
		y.add(setCookie, e.Signer().TicketCookie(d.Room.Ticket))
	}
	switch {
	case wants.html && d.Verdict == engine.Challenge && (r.Method == http.MethodGet || r.Method == http.MethodPost):
		c, kind := p.Challenge(), challenge.Check
		if y.protocol = proofOfWork; waits {
			kind = challenge.CheckOrWait
		}
		body := e.Signer().ForDomain(c.Domain).AppendChallenge(y.startPage(kind, r), r, e.WallNow(), c.Difficulty, time.Duration(c.PassTTL))
		if waits {
			body = challenge.AppendScriptlessWait(body, r, turnOf(d))
		}
		y.setBody(htmlType, body)
	case wants.html && waits && p.RefusalPage() == nil:
		y.setBody(htmlType, challenge.AppendWait(y.startPage(challenge.Waiting, r), r, turnOf(d)))
	case wants.html && d.Verdict != engine.Challenge:
		template := p.RefusalPage()
		if template == nil || d.Verdict == engine.Denied {
			template = builtInPage(r, d)
			y.add(securityPolicy, frame.SecurityPolicy)
		}
		y.add(contentType, htmlType)
		y.Body = template.Fill(&y.buf, r, d.RetryAfter())
	case wants.json:
		y.setBody(problemType, appendProblem(y.buf[:0], y.Status, d))
	default:
		y.setBody(textType, append(appendText(y.buf[:0], y.Status, d), '\n'))
	}
}

// startPage returns the start of a page that repeats the request, in y.buf.
func (y *Reply) startPage(kind challenge.Kind, r *request.Request) []byte {
	start := kind.Start(r)
	if y.add(securityPolicy, challenge.ContentSecurityPolicy); page.TakesGzip(r) {
		y.packed = start
	}
	return append(y.buf[:0], start.Text...)
}

func turnOf(d *engine.Decision) challenge.Turn {
	return challenge.Turn{Retry: d.RetryAfter(), Estimate: int(d.Room.Estimate / time.Second)}
}

// Replaceable reports whether a refusal would do its job with another body, such as a site's error page.
func (y *Reply) Replaceable() bool { return y.protocol == noProtocol }

// DropBody removes the body, and the headers that belong to it.
func (y *Reply) DropBody() {
	y.Body, y.packed = nil, nil
	y.Header = slices.DeleteFunc(y.Header, func(f Field) bool { return f.Name == contentType || f.Name == securityPolicy })
}

// Vital returns a copy of the headers that a site's own must not replace: a
// cached refusal would reach everyone, and another policy would break the page.
func (y *Reply) Vital() []Field {
	return slices.DeleteFunc(slices.Clone(y.Header), func(f Field) bool { return f.Name != cacheControl && f.Name != securityPolicy })
}

// ClientStatus returns the status that the client is to get. gRPC and preflights
// need one of success in order to understand a refusal. Status itself stays a
// refusal's, since some proxies admit whatever is answered with success.
func (y *Reply) ClientStatus() int {
	switch y.protocol {
	case grpc:
		return http.StatusOK
	case preflight:
		return http.StatusNoContent
	}
	return y.Status
}

// SetHeader puts the reply's header into h, merged with the quotas that the origin or another policy has announced there.
func (y *Reply) SetHeader(h http.Header) {
	values := make([]string, len(y.Header)) // one allocation for all
	keepLegacy := y.hasLooserQuota(h)
	for i, f := range y.Header {
		values[i] = f.Value
		if IsList(f.Name) && len(h[f.Name]) > 0 {
			values[i] += separator + strings.Join(h[f.Name], separator)
		}
		if f.Name == setCookie { // an earlier handler's cookies stay
			h[setCookie] = append(h[setCookie], f.Value)
		} else if !keepLegacy || !strings.HasPrefix(f.Name, legacyPrefix) {
			h[f.Name] = values[i : i+1 : i+1]
		}
	}
}

// IsList reports whether a header of a reply adds to the origin's, rather than replacing it.
func IsList(name string) bool {
	return name == rateLimitPolicy || name == rateLimit || name == exposeHeaders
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
	return appendAdvice(dst, d)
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
	case seconds == 0:
		return append(dst, "This site admits only browsers that have passed its check."...)
	case seconds == 1:
		return append(dst, "Try again in 1 second."...)
	}
	dst = append(dst, "Try again in "...)
	dst = strconv.AppendInt(dst, int64(seconds), 10)
	return append(dst, " seconds."...)
}
