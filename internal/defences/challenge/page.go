package challenge

import (
	_ "embed"
	"encoding/hex"
	"net/http"
	"strconv"
	"strings"
	"sync"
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

	script = page.CompactScript("{\n" + solveSource + pageSource + "}")
	frame  = page.NewFrame(styleSource, script)
)

// ContentSecurityPolicy must be sent with the page.
var ContentSecurityPolicy = frame.SecurityPolicy

const challengeAttribute = `data-challenge="`

// AppendPage appends to dst an HTML page with a new challenge for r's host. The
// pass that it earns expires ttl after now. The page repeats nothing from r.
func (s Signer) AppendPage(dst []byte, r *request.Request, now time.Time, difficulty int, ttl time.Duration) []byte {
	return s.AppendChallenge(append(dst, PageStart(r).Text...), r, now, difficulty, ttl)
}

// PageStart returns the constant part of r's page, which is all but the challenge.
func PageStart(r *request.Request) *page.Packed {
	both := &pages()[page.LanguageOf(r)]
	if r.Method == http.MethodPost {
		return both.form
	}
	return both.link
}

// AppendChallenge appends what follows PageStart: the attributes of the page's last element.
func (s Signer) AppendChallenge(dst []byte, r *request.Request, now time.Time, difficulty int, ttl time.Duration) []byte {
	host := r.Hostname()
	if s.covers(host) {
		host = s.domain
		dst = append(append(append(dst, `data-domain="`...), host...), `" `...)
	}
	if r.Foreign() {
		dst = append(dst, `data-foreign="1" `...)
	}
	p := s.issue(host, now.Add(ttl), difficulty)
	dst = append(dst, challengeAttribute...)
	dst = hex.AppendEncode(dst, p[:nonceAt])
	dst = append(dst, `" data-seconds="`...)
	dst = strconv.AppendInt(dst, int64((ttl+time.Second-1)/time.Second), 10)
	return append(dst, "\"></data>\n"...)
}

var pages = sync.OnceValue(func() (all *[page.Languages]struct{ link, form *page.Packed }) {
	all = new([page.Languages]struct{ link, form *page.Packed })
	for l, w := range [page.Languages]wording{english, chinese} {
		all[l].link = page.Pack(render(page.Language(l), &w, w.link, ""))
		all[l].form = page.Pack(render(page.Language(l), &w, w.form, w.unsent) + `data-form="1" `)
	}
	return all
})

func render(l page.Language, w *wording, o outcomes, unsent string) string {
	return frame.Head(l, w.title) + strings.NewReplacer(
		"{script}", script, "{cookie}", CookieName, "{spare}", spareCookieName,
		"{title}", w.title, "{why}", w.why, "{progress}", w.progress, "{retry}", o.retry, "{tab}", w.tab,
		"{working}", w.working, "{done}", o.done, "{ready}", o.ready, "{asked}", o.asked, "{foreign}", o.foreign,
		"{scripts}", w.scripts+unsent, "{cookies}", w.cookies+unsent, "{refused}", w.refused+unsent, "\n", "",
	).Replace(page.Compact(markupSource)) + " "
}
