package challenge

import (
	_ "embed"
	"encoding/hex"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/ccguard/ccguard/internal/requests/page"
	"github.com/ccguard/ccguard/internal/requests/request"
)

var (
	//go:embed page/page.html
	markupSource string
	//go:embed page/page.css
	styleSource string
	//go:embed page/solve.js
	solveSource string
	//go:embed page/page.js
	pageSource string

	script = page.Compact("{\n" + solveSource + pageSource + "}")
	frame  = page.NewFrame(styleSource, script)
	pages  = [page.Languages]template{render(page.English, english), render(page.Chinese, chinese)}
)

// ContentSecurityPolicy must be sent with the page.
var ContentSecurityPolicy = frame.SecurityPolicy

const challengeAttribute = `data-challenge="`

// AppendPage appends to dst an HTML page with a new challenge for r's host. The
// pass that it earns expires ttl after now. The page repeats nothing from r.
func (s Signer) AppendPage(dst []byte, r *request.Request, now time.Time, difficulty int, ttl time.Duration) []byte {
	t, host := &pages[page.LanguageOf(r)], r.Hostname()
	dst = append(dst, t.before...)
	if s.covers(host) {
		host = s.domain
		dst = append(append(append(dst, `data-domain="`...), host...), `" `...)
	}
	if r.Method == http.MethodPost {
		dst = append(dst, `data-form="1" `...)
	}
	if r.Foreign() {
		dst = append(dst, `data-foreign="1" `...)
	}
	p := s.issue(host, now.Add(ttl), difficulty)
	dst = append(dst, challengeAttribute...)
	dst = hex.AppendEncode(dst, p[:nonceAt])
	dst = append(dst, `" data-seconds="`...)
	dst = strconv.AppendInt(dst, int64((ttl+time.Second-1)/time.Second), 10)
	dst = append(dst, '"')
	return append(dst, t.after...)
}

// template is a page in one language, cut where the challenge goes.
type template struct{ before, after string }

func render(l page.Language, w wording) template {
	content := strings.NewReplacer(
		"{script}", script, "{cookie}", CookieName, "{spare}", spareCookieName,
		"{title}", w.title, "{why}", w.why, "{progress}", w.progress, "{retry}", w.retry, "{tab}", w.tab,
		"{working}", w.working, "{done}", w.done, "{ready}", w.ready, "{resend}", w.resend,
		"{scripts}", w.scripts, "{cookies}", w.cookies, "{framed}", w.framed, "{refused}", w.refused,
	).Replace(page.Compact(markupSource))
	before, after, _ := strings.Cut(frame.Head(l, w.title)+content, "{challenge}")
	return template{before, after}
}
