package challenge

// wording is the text of the page in one language, as HTML.
type wording struct {
	title, why, progress, tab string
	// The page shows one of these at a time, or one of link's or form's.
	working, scripts, cookies, refused string
	// unsent follows those that leave a form where it is.
	unsent     string
	link, form outcomes
}

// outcomes is the text that differs between a link and a form.
type outcomes struct {
	done, ready, retry string
	// foreign is for what another site has framed or submitted, which the page cannot repeat.
	foreign string
	// asked follows the browser's question whether to send a form again.
	asked string
}

var english = wording{
	title:    "Browser check",
	why:      "To keep automated traffic out, this site asks each browser for a short calculation.",
	progress: "Progress",
	tab:      "Open in a new tab",
	working:  "Checking your browser. There is nothing you need to do.",
	scripts:  "The check needs JavaScript. Allow it for this site and reload the page, or come back later.",
	cookies:  "The check needs a cookie. Allow cookies for this site and reload the page, or come back later.",
	refused:  "Your browser passed the check, but the site keeps asking for it. Wait a minute and reload the page. If this goes on, tell the site’s owner.",
	unsent:   " Your form has not been sent. Keep this page open: reloading it sends the form again.",
	link: outcomes{
		done:    "Done. Your page or download is on its way.",
		ready:   "Done. Reload the page to continue.",
		retry:   "Reload the page",
		foreign: "The check cannot keep its cookie inside another site’s page.",
	},
	form: outcomes{
		done:    "Your form is on its way.",
		asked:   "Your form has not been sent if you cancelled your browser’s question. If you confirmed, please wait.",
		ready:   "Your form has not been sent. Send it with the button, and confirm if your browser asks.",
		retry:   "Send the form",
		foreign: "Your form has not been sent. To send your form, reload this page with the browser’s own button, and confirm if it asks.",
	},
}

var chinese = wording{
	title:    "浏览器验证",
	why:      "为拦截自动程序，本站需要浏览器完成一次简短的计算。",
	progress: "进度",
	tab:      "在新标签页中打开",
	working:  "正在验证您的浏览器，无需任何操作。",
	scripts:  "验证需要 JavaScript。请为本站启用后刷新页面，或稍后再来。",
	cookies:  "验证需要 Cookie。请为本站启用后刷新页面，或稍后再来。",
	refused:  "您的浏览器已通过验证，但本站仍反复要求验证。请等待一分钟后刷新页面。若问题持续，请联系网站管理员。",
	unsent:   "表单尚未提交。请保留本页，刷新即可重新提交。",
	link: outcomes{
		done:    "验证完成，页面或下载即将开始。",
		ready:   "验证完成，请刷新页面以继续。",
		retry:   "刷新页面",
		foreign: "本页嵌在其他网站中，无法保存验证结果。",
	},
	form: outcomes{
		done:    "验证完成，正在提交表单。",
		asked:   "如果您在浏览器询问时选择了取消，则表单尚未提交。如已确认，请稍候。",
		ready:   "表单尚未提交。请点击按钮提交，并在浏览器询问时确认。",
		retry:   "提交表单",
		foreign: "表单尚未提交。请使用浏览器的刷新按钮刷新本页，并在询问时确认。",
	},
}
