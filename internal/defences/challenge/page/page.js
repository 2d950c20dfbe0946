// The page has loaded first, or leaving it would replace its entry in the history.
onload = () => {
	// This script also runs in the two documents that repeat() makes.
	if (location.protocol == "about:") return top.location.replace(name);
	if (location.protocol == "blob:") {
		// A download leaves the visitor here, with the link's entry just before. So
		// Back gets an entry to land on, from which it steps over that one.
		history.pushState(null, "");
		return (onpopstate = () => history.go(-2))();
	}

	const find = selector => document.querySelector(selector);
	const add = (tag, properties) => document.head.append(Object.assign(document.createElement(tag), properties));
	const { cookie, spare, challenge, seconds, domain, form, foreign, wait } = find("data").dataset;
	const bar = find("progress"), button = find("button"), link = find("a");
	const url = link.href = location.href, framed = top != self;
	for (const element of document.querySelectorAll("[data-text]")) element.textContent = element.dataset.text;

	// A request that a script repeats counts as the site's own, and carries all its
	// cookies. That would defeat its CSRF defences, so another origin's form is left
	// to the browser's own reload, which remembers where it came from.
	const manual = form && foreign;

	// Until this runs the page says that it needs scripts, which also covers a
	// site whose own Content-Security-Policy has replaced ours.
	const show = state => {
		for (const p of find("div").children) p.hidden = p.id != state;
		bar.hidden = state != "working";
		link.hidden = form || state != "foreign";
		button.hidden = manual || !bar.hidden || !link.hidden || state == "done";
	};

	// repeat makes the request again, as much like the first as the browser allows.
	const repeat = button.onclick = first => {
		show("done");
		// Only a reload sends a form's fields and files again. Firefox asks first,
		// which takes the focus, and tells a page nothing of the answer.
		if (form) {
			onblur = onfocus = () => show("asked");
			return location.reload();
		}

		// A browser that refuses one of the ways below gets the plainest.
		const plain = () => location.replace(url), [address, fragment] = url.split("#");
		const orPlain = (way, patience) => {
			const timer = setTimeout(way, patience);
			onbeforeunload = () => clearTimeout(timer);
		};
		// Stepping away and back repeats all of a request, but scrolls to no fragment.
		// Browsers inside apps may not open a blob, and have no window.chrome.
		// Past 50 entries of history, Chromium would drop this page's to make room.
		if (foreign && !framed && fragment == null && self.chrome && first === true && history.length < 49) {
			orPlain(onpageshow = () => location.reload(), 2000);
			return location.assign(URL.createObjectURL(new Blob(["<!doctype html>", find("html").outerHTML], { type: "text/html" })));
		}
		// From any other address, going to url loads it afresh. The site's own
		// referrer serves best, since it is then sent again.
		const from = document.referrer;
		if (from.startsWith(origin + "/") && from != address) {
			history.replaceState(null, "", from);
		} else {
			add("meta", { name: "referrer", content: "no-referrer" });
			if (fragment != null) history.replaceState(null, "", address + (address.includes("?") ? "&" : "?"));
		}
		if (!foreign || framed) return plain();
		// A sandboxed frame belongs to no site, so what it asks for is cross-site.
		// The plain way is not, so a slow device gets ample time for this one.
		orPlain(plain, 10000);
		add("iframe", { name: url, sandbox: "allow-scripts allow-top-navigation allow-downloads", srcdoc: find("script").outerHTML });
	};

	// In the waiting room there is nothing to solve, and the server has set the cookie.
	if (wait) {
		bar.remove();
		show(manual ? "foreign" : "working");
		return manual || setTimeout(repeat, wait * 1000, true);
	}

	// store tries the kinds of cookie from the most useful down. Only a Secure one
	// goes with another site's POST, and only a Partitioned one may be allowed in
	// another site's frame. Plain HTTP can set neither, nor replace a Secure one.
	// Max-Age is relative, so a wrong clock does no harm.
	const secure = ";Secure;SameSite=None";
	const store = (suffix, value, age) => [[cookie, secure], [cookie, secure + ";Partitioned"], [cookie, ""], [spare, ""]].some(([name, kind]) =>
		[domain ? ";Domain=" + domain : "", ""].some(scope => {
			const pair = name + suffix + "=" + value, set = rest => document.cookie = pair + kind + ";Path=/;Max-Age=" + rest;
			try {
				// An older pass for this host alone would be sent first.
				set(0);
				set((age || 60) + scope);
				const stored = document.cookie.split("; ").includes(pair);
				if (!age) set(0 + scope);
				return stored;
			} catch (e) {}
		}));
	const noCookies = () => show(framed && !form ? "foreign" : "cookies");
	// The probe's name is this page's own, so that another tab cannot remove it.
	if (!store(challenge.slice(-8), 1, 0)) return noCookies();

	// If our own request led straight back here, the pass was refused. The third
	// time in a row ends it.
	let refusals = 0;
	try {
		const [count, repeated] = JSON.parse(sessionStorage.getItem(cookie));
		sessionStorage.removeItem(cookie);
		if (Math.abs(Date.now() - performance.now() - repeated) < 5000) refusals = count + 1;
	} catch (e) {}
	if (refusals > 2) return show("refused");

	show("working");
	solve(challenge, chance => bar.value = chance, nonce => {
		if (!store("", challenge + nonce.toString(16).padStart(16, 0), seconds)) return noCookies();
		if (manual) return show("foreign");
		try {
			sessionStorage.setItem(cookie, JSON.stringify([refusals, Date.now()]));
		} catch (e) {
			// With nowhere to count the attempts, only the visitor may make one.
			return show("ready");
		}
		repeat(!refusals);
	});
};
