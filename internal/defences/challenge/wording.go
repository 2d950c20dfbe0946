package challenge

// wording is the text of the page in one language, as HTML.
type wording struct {
	title, why, progress, retry, tab string
	// The page shows one of these at a time.
	working, done, ready, resend, scripts, cookies, framed, refused string
}

var english = wording{
	title:    "One moment, please",
	why:      "This site is busy, so it asks each browser for a short calculation to keep automated traffic out.",
	progress: "Progress",
	retry:    "Reload the page",
	working:  "Checking your browser. There is nothing you need to do.",
	done:     "Done. Your page or download is on its way.",
	tab:      "Open in a new tab",
	resend:   "Done. To send your form, reload this page with the browser’s own button, and confirm if it asks. Nothing has been sent yet.",
	framed:   "The check cannot keep its result inside another site’s page.",
	ready:    "Done. Reload the page to continue.",
	scripts:  "The check needs JavaScript. Allow it for this site and reload the page, or come back later.",
	cookies:  "The check needs a cookie to remember its result. Allow cookies for this site and reload the page, or come back later.",
	refused:  "Your browser passed the check, but the site keeps asking for it. Wait a minute and reload the page. If this goes on, tell the site’s owner.",
}

var chinese = wording{
	title:    "请稍候",
	why:      "本站当前访问量较大，需要浏览器完成一次简短的计算，以拦截自动程序。",
	progress: "进度",
	retry:    "刷新页面",
	working:  "正在验证您的浏览器，无需任何操作。",
	done:     "验证完成，页面或下载即将开始。",
	tab:      "在新标签页中打开",
	resend:   "验证完成。表单尚未提交，请使用浏览器的刷新按钮刷新本页，并在询问时确认。",
	framed:   "本页嵌在其他网站中，无法保存验证结果。",
	ready:    "验证完成，请刷新页面以继续。",
	scripts:  "验证需要 JavaScript。请为本站启用后刷新页面，或稍后再来。",
	cookies:  "验证需要用 Cookie 保存结果。请允许本站使用 Cookie 后刷新页面，或稍后再来。",
	refused:  "您的浏览器已通过验证，但本站仍反复要求验证。请等待一分钟后刷新页面。若问题持续，请联系网站管理员。",
}
