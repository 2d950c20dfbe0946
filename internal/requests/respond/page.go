package respond

import (
	_ "embed"
	"net/http"

	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/requests/page"
	"github.com/ccguard/ccguard/internal/requests/request"
)

// A reason is one of the things that a refusal's page can say.
type reason uint8

const (
	overLimit reason = iota
	nearBan
	banned
	denied
	busy
	reasons
)

// wording is the text of the pages in one language, as HTML.
type wording struct {
	pages [reasons]struct{ title, why, advice string }
	// unsent is added for a form.
	unsent string
	// now replaces the advice when the wait is over.
	now string
}

const (
	retryEnglish = "Try again in <b>" + page.Wait + "</b>."
	retryChinese = "请在 <b>" + page.Wait + "</b>后重试。"
)

var wordings = [page.Languages]wording{
	page.English: {
		pages: [reasons]struct{ title, why, advice string }{
			overLimit: {"Too many requests", "This site limits how often it can be asked, and that limit has been reached.", retryEnglish},
			nearBan: {
				"Too many requests", "This site has had too many requests from you, or from others on your network.",
				retryEnglish + "<p><b>Do not reload before then.</b> Repeated tries will get you blocked for longer.",
			},
			banned: {"Blocked for now", "This site has blocked you, or the network that you are on, for a while. Reloading does not change the wait.", retryEnglish},
			denied: {"Access denied", "This site does not accept this request from you.", "Waiting will not help. If this is a mistake, tell the site’s owner."},
			busy:   {"This site is busy", "It has more visitors than it can serve just now. You have done nothing wrong.", retryEnglish},
		},
		unsent: "Your form has not been sent. Keep this page open, and reload it after the wait to send it.",
		now:    "The wait is over. Reload the page.",
	},
	page.Chinese: {
		pages: [reasons]struct{ title, why, advice string }{
			overLimit: {"请求过多", "本站对访问频率设有上限，目前已达到该上限。", retryChinese},
			nearBan:   {"请求过多", "您或同一网络中的其他人向本站发送了过多请求。", retryChinese + "<p><b>在此之前请勿刷新。</b>反复尝试会导致更长时间的封禁。"},
			banned:    {"暂时无法访问", "本站已暂时封禁您或您所在的网络。刷新不会改变等待时间。", retryChinese},
			denied:    {"拒绝访问", "本站不接受您的此次请求。", "等待无法解决此问题。如有误判，请联系网站管理员。"},
			busy:      {"网站繁忙", "当前访问量超出了本站的处理能力，这不是您的问题。", retryChinese},
		},
		unsent: "您的表单尚未提交。请保留本页，等待结束后刷新即可提交。",
		now:    "等待已结束，请刷新页面。",
	},
}

var (
	//go:embed countdown.js
	countdownSource string

	countdown = page.CompactScript(countdownSource)
	frame     = page.NewFrame("", countdown)
)

// builtInPages has, for each language and reason, the page for a link and that for a form.
var builtInPages = func() (pages [page.Languages][reasons]struct{ link, form *page.Template }) {
	for l, w := range wordings {
		for why, text := range w.pages {
			advice, script := "<p>"+text.advice, ""
			if reason(why) != denied {
				// A screen reader announces the end of the wait, and not each second of it.
				advice = `<div id="wait" role="timer" data-seconds="` + page.RetryAfter + `">` + advice +
					`</div><div role="status"><p id="now" hidden>` + w.now + "</div>"
				script = "<script>" + countdown + "</script>"
			}
			render := func(more string) *page.Template {
				return page.NewTemplate([]byte(frame.Head(page.Language(l), text.title) +
					"<main><h1>" + text.title + "</h1><p>" + text.why + "</p>" + advice + more + "</main>" + script + "</html>\n"))
			}
			pages[l][why].link, pages[l][why].form = render(""), render("<p>"+w.unsent)
		}
	}
	return pages
}()

func builtInPage(r *request.Request, d *engine.Decision) *page.Template {
	why := overLimit
	switch {
	case d.Verdict == engine.Banned:
		why = banned
	case d.Verdict == engine.Denied:
		why = denied
	case d.Verdict == engine.Shed:
		why = busy
	case d.Struck:
		why = nearBan
	}
	pages := &builtInPages[page.LanguageOf(r)][why]
	if r.Method == http.MethodPost && why != denied {
		return pages.form
	}
	return pages.link
}
