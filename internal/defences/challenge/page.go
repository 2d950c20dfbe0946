package challenge

import (
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"encoding/hex"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/ccguard/ccguard/internal/requests/request"
)

var (
	//go:embed page/page.html
	markupSource string
	//go:embed page/page.css
	styleSource string
	//go:embed page/page.js
	scriptSource string

	// A flood gets the page too, so comment lines and indentation are not sent.
	padding = regexp.MustCompile(`(?m)^\s*(//.*\n\s*)*|\r`)
	style   = padding.ReplaceAllString(styleSource, "")
	script  = padding.ReplaceAllString(scriptSource, "")

	englishPage = render(english)
	chinesePage = render(chinese)

	acceptLanguage = request.HeaderName("Accept-Language")
)

// ContentSecurityPolicy must be sent with the page. It permits the page's own
// script and style, and nothing from elsewhere.
var ContentSecurityPolicy = "default-src 'none'; script-src " + hashSource(script) +
	"; style-src " + hashSource(style) + "; img-src data:; base-uri 'none'; form-action 'none'"

const challengeAttribute = `data-challenge="`

// AppendPage appends to dst an HTML page with a new challenge for r's host. The
// pass that it earns expires ttl after now. The page repeats nothing from r.
func (s *Signer) AppendPage(dst []byte, r *request.Request, now time.Time, difficulty int, ttl time.Duration) []byte {
	page := &englishPage
	if prefersChinese(r.Header(acceptLanguage)) {
		page = &chinesePage
	}
	p := s.issue(r.Hostname(), now.Add(ttl), difficulty)
	dst = append(dst, page.before...)
	dst = append(dst, challengeAttribute...)
	dst = hex.AppendEncode(dst, p[:nonceAt])
	dst = append(dst, `" data-seconds="`...)
	dst = strconv.AppendInt(dst, int64((ttl+time.Second-1)/time.Second), 10)
	dst = append(dst, '"')
	return append(dst, page.after...)
}

// prefersChinese reports whether Chinese comes before English in an
// Accept-Language header, which browsers write in order of preference.
func prefersChinese(header string) bool {
	const longest = 256 // far more than a browser sends
	for tag := range strings.SplitSeq(header[:min(len(header), longest)], ",") {
		tag, _, _ = strings.Cut(tag, ";")
		tag, _, _ = strings.Cut(strings.TrimSpace(tag), "-")
		if strings.EqualFold(tag, "en") {
			return false
		}
		if strings.EqualFold(tag, "zh") {
			return true
		}
	}
	return false
}

// template is a page in one language, cut where the challenge goes.
type template struct{ before, after string }

func render(w wording) template {
	page := strings.NewReplacer(
		"{style}", style, "{script}", script, "{cookie}", CookieName,
		"{lang}", w.lang, "{title}", w.title, "{why}", w.why, "{progress}", w.progress,
		"{working}", w.working, "{done}", w.done, "{ready}", w.ready, "{retry}", w.retry,
		"{scripts}", w.scripts, "{cookies}", w.cookies, "{refused}", w.refused,
	).Replace(padding.ReplaceAllString(markupSource, ""))
	before, after, _ := strings.Cut(page, "{challenge}")
	return template{before, after}
}

func hashSource(text string) string {
	sum := sha256.Sum256([]byte(text))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}
