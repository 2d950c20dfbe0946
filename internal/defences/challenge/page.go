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
	return s.AppendChallenge(append(dst, Check.Start(r).Text...), r, now, difficulty, ttl)
}

// Kind is a kind of page. All have one script, which repeats the request.
type Kind uint8

// The kinds.
const (
	Check Kind = iota
	// CheckOrWait is a Check that a browser without scripts may wait out.
	CheckOrWait
	Waiting
	kinds
)

// Start returns the constant part of r's page, which ends inside a tag.
func (k Kind) Start(r *request.Request) *page.Packed {
	both := &pages()[page.LanguageOf(r)][k]
	if r.Method == http.MethodPost {
		return both.form
	}
	return both.link
}

// AppendChallenge appends what follows the Start of a check: the rest of that tag.
func (s Signer) AppendChallenge(dst []byte, r *request.Request, now time.Time, difficulty int, ttl time.Duration) []byte {
	host := r.Hostname()
	if s.covers(host) {
		host = s.domain
		dst = append(append(append(dst, `data-domain="`...), host...), `" `...)
	}
	dst = appendForeign(dst, r)
	p := s.issue(host, now.Add(ttl), difficulty)
	dst = append(dst, challengeAttribute...)
	dst = hex.AppendEncode(dst, p[:nonceAt])
	dst = append(dst, `" data-seconds="`...)
	dst = strconv.AppendInt(dst, int64((ttl+time.Second-1)/time.Second), 10)
	return append(dst, "\"></data>\n"...)
}

func appendForeign(dst []byte, r *request.Request) []byte {
	if r.Foreign() {
		return append(dst, `data-foreign="1" `...)
	}
	return dst
}

var pages = sync.OnceValue(func() (all *[page.Languages][kinds]struct{ link, form *page.Packed }) {
	all = new([page.Languages][kinds]struct{ link, form *page.Packed })
	for l := range page.Languages {
		for k := range kinds {
			all[l][k].link, all[l][k].form = page.Pack(render(l, k, false)), page.Pack(render(l, k, true)+`data-form="1" `)
		}
	}
	return all
})

// render leaves hidden texts in attributes, since text browsers show all elements.
func render(l page.Language, k Kind, form bool) string {
	w, room := [page.Languages]wording{english, chinese}[l], &waitingWordings[l]
	o, unsent, waiting := w.link, "", room.link
	if form {
		o, unsent, waiting = w.form, w.unsent, room.form
	}
	switch k {
	case CheckOrWait:
		w.scripts = room.instead
	case Waiting:
		w.title, w.why, w.working, w.scripts = room.title, room.why, waiting, ""
		o.done = waiting                                       // it may be refused again
		o.ready, w.cookies, w.refused, unsent = "", "", "", "" // only a check shows these
	default:
		w.scripts += unsent
	}
	return frame.Head(l, w.title) + strings.NewReplacer(
		"{script}", script, "{cookie}", CookieName, "{spare}", spareCookieName,
		"{title}", w.title, "{why}", w.why, "{progress}", w.progress, "{retry}", o.retry, "{tab}", w.tab,
		"{working}", w.working, "{done}", o.done, "{ready}", o.ready, "{asked}", o.asked, "{foreign}", o.foreign,
		"{scripts}", w.scripts, "{cookies}", w.cookies+unsent, "{refused}", w.refused+unsent, "\n", "",
	).Replace(page.Compact(markupSource)) + " "
}
