package challenge

import (
	"net/http"
	"strconv"

	"github.com/ccguard/ccguard/internal/requests/page"
	"github.com/ccguard/ccguard/internal/requests/request"
)

// waitingWording is what the waiting room says in one language, as HTML.
type waitingWording struct {
	title, why string
	// instead tells a browser without scripts that it need not pass the check.
	instead string
	// link and form say what happens next, if scripts run.
	link, form string
	// Each of these goes around a time. refresh and reload are for a link and a form without scripts.
	estimate, refresh, reload [2]string
}

var waitingWordings = [page.Languages]waitingWording{
	page.English: {
		title:    "You are in line",
		why:      "This site has more visitors than it can serve just now. You have done nothing wrong.",
		instead:  "Without JavaScript you wait in line. Allow cookies.",
		link:     "Keep this page open. It lets you in by itself when your turn comes.",
		form:     "Your form has not been sent yet. Keep this page open: it sends the form when your turn comes. Confirm if your browser asks.",
		estimate: [2]string{"<p>Expected wait: about <b>", "</b>.</p>"},
		refresh:  [2]string{"<p>This page reloads in ", ". If not, reload it then: you keep your place."},
		reload:   [2]string{"<p>Your form has not been sent. Keep this page open, and reload it in ", " to send it."},
	},
	page.Chinese: {
		title:    "正在排队",
		why:      "当前访问量超出了本站的处理能力，这不是您的问题。",
		instead:  "未启用 JavaScript 时需排队，只需允许 Cookie。",
		link:     "请保留本页，轮到您时会自动进入。",
		form:     "表单尚未提交。请保留本页，轮到您时会自动提交；如浏览器询问，请确认。",
		estimate: [2]string{"<p>预计等待约 <b>", "</b>。</p>"},
		refresh:  [2]string{"<p>", "后自动刷新，也可届时手动刷新，排位不变。"},
		reload:   [2]string{"<p>表单尚未提交。请保留本页，并在 ", "后刷新以提交。"},
	},
}

// Turn is what the waiting room tells a browser, in seconds.
type Turn struct{ Retry, Estimate int }

// AppendWait appends what follows the start of a Waiting page.
func AppendWait(dst []byte, r *request.Request, t Turn) []byte {
	dst = strconv.AppendInt(append(appendForeign(dst, r), `data-wait="`...), int64(t.Retry), 10)
	l := page.LanguageOf(r)
	dst = appendTime(append(dst, `"></data>`...), l, waitingWordings[l].estimate, t.Estimate)
	return appendRetry(append(dst, "<noscript>"...), r, l, t)
}

// AppendScriptlessWait appends what follows the challenge on a CheckOrWait page.
func AppendScriptlessWait(dst []byte, r *request.Request, t Turn) []byte {
	l := page.LanguageOf(r)
	return appendRetry(appendTime(append(dst, "<noscript>"...), l, waitingWordings[l].estimate, t.Estimate), r, l, t)
}

// appendRetry ends a noscript element. A refresh is a GET, so it would lose a form.
func appendRetry(dst []byte, r *request.Request, l page.Language, t Turn) []byte {
	advice := waitingWordings[l].reload
	if r.Method != http.MethodPost {
		advice = waitingWordings[l].refresh
		dst = strconv.AppendInt(append(dst, `<meta http-equiv="refresh" content="`...), int64(t.Retry), 10)
		// With no URL, a page whose own has a fragment would only scroll. Browsers
		// strip this character, and so are left with the page's URL without that.
		dst = append(dst, `;url=&#1;">`...)
	}
	return append(appendTime(dst, l, advice, t.Retry), "</p></noscript>\n"...)
}

func appendTime(dst []byte, l page.Language, around [2]string, seconds int) []byte {
	return append(l.AppendWait(append(dst, around[0]...), seconds), around[1]...)
}
