package e2e

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ccguard/ccguard/internal/tests/testbed"
	"github.com/ccguard/ccguard/internal/tests/testbed/browser"
)

// A visitor is a browser on a site. Hosts under .localhost are secure contexts, as
// over HTTPS, and those under .test are not.
type visitor struct {
	t *testing.T
	browser.Window
	*visitorSite
	firefox bool
}

func TestVisitorsLoseNothing(t *testing.T) {
	t.Parallel()
	for name, start := range browser.Windows {
		t.Run(name, func(t *testing.T) {
			window := start(t)
			for _, door := range []string{string(testbed.Caddy), string(testbed.EnvoyServe), string(testbed.NginxHop), middlewareDoor} {
				t.Run(door, func(t *testing.T) {
					s := startVisitorSite(t, door, envoyEdit(t, envoyPatient...))
					t.Run("headers", func(t *testing.T) { refusalsKeepTheirHeaders(t, s) })
					if door != string(testbed.EnvoyServe) {
						t.Run("upload", func(t *testing.T) { aRefusedUploadIsNotReset(t, s) })
					}
					stories := map[string]func(visitor){
						"form": visitor.sendsAForm, "foreign form": visitor.sendsAForeignForm, "links": visitor.followsLinks,
						"frame": visitor.opensAFrame, "subdomain": visitor.usesASubdomain, "cors": visitor.callsAnAPI, "phone": visitor.isRefusedOnAPhone,
					}
					// These are about the pages alone, which are the same through every door.
					if door == string(testbed.Caddy) {
						stories["download"], stories["cancel"], stories["wait"] = visitor.downloads, visitor.cancelsAForm, visitor.waits
						stories["long history"] = visitor.hasALongHistory
					}
					for story, tell := range stories {
						t.Run(story, func(t *testing.T) {
							v := visitor{t, window, s, name == "Firefox"}
							v.must(v.Forget())
							tell(v)
						})
					}
				})
			}
		})
	}
}

func (v visitor) must(err error) {
	v.t.Helper()
	if err != nil {
		v.t.Fatal(err)
	}
}

func (v visitor) eval(expression string) string {
	v.t.Helper()
	text, err := v.Eval(expression)
	v.must(err)
	return text
}

// visit opens a page. The old one is emptied, so that it is not taken for the new.
func (v visitor) visit(url string) {
	v.t.Helper()
	v.leaveBy(`document.body.hidden = true`)
	v.must(v.Visit(url))
}

// reads reports whether the loaded page shows a text.
func (v visitor) reads(text string) bool {
	shown, _ := v.Eval(`document.readyState == "complete" && !document.body.hidden ? document.body.innerText : ""`)
	return strings.Contains(shown, text)
}

func (v visitor) await(text string) {
	v.t.Helper()
	testbed.Eventually(v.t, "the page to say "+text, func() bool { return v.reads(text) })
}

// confirm waits for the origin's page, and lets the browser send a form again if it asks.
func (v visitor) confirm() {
	v.t.Helper()
	testbed.Eventually(v.t, "the form's answer", func() bool { return !v.Answer(true) && v.reads(challengeOrigin) })
}

// from opens a page on host, and runs a script there.
func (v visitor) from(host, script string) {
	v.t.Helper()
	v.visit(v.url(host, "/start"))
	v.await("Start")
	v.leaveBy(script)
}

// leaveBy runs a script whose page may be gone before it returns. What follows shows whether it ran.
func (v visitor) leaveBy(script string) {
	v.t.Helper()
	if _, err := v.Eval(script); err != nil {
		v.t.Log(err)
	}
}

// follow is a script that clicks a link.
func follow(url string) string {
	return fmt.Sprintf(`document.body.appendChild(Object.assign(document.createElement("a"), {href: %q})).click()`, url)
}

// submit is a script that sends a form, with a file of the given size if that is not 0.
func submit(url string, size int) string {
	return fmt.Sprintf(`((form, size) => {
		form.innerHTML = '<input name="note" value="a é">';
		if (size) {
			const files = new DataTransfer;
			files.items.add(new File([new Uint8Array(size)], "a.bin"));
			form.enctype = "multipart/form-data";
			form.append(Object.assign(document.createElement("input"), {type: "file", name: "file", files: files.files}));
		}
		document.body.append(Object.assign(form, {method: "post", action: %q}));
		form.submit();
	})(document.createElement("form"), %d)`, url, size)
}

const submitted = "note=a+%C3%A9"

// arrivedOnce returns the only request for a host's path.
func (v visitor) arrivedOnce(host, path string) arrival {
	v.t.Helper()
	all := v.arrived(host, path)
	if len(all) != 1 {
		v.t.Fatalf("%s%s arrived %d times", host, path, len(all))
	}
	return all[0]
}

func (v visitor) expect(what, got, want string) {
	v.t.Helper()
	if got != want {
		v.t.Errorf("%s is %q, want %q", what, got, want)
	}
}

func (v visitor) sendsAForm() {
	for host, size := range map[string]int{"form.test": 0, "upload.localhost": 10 << 20} {
		if v.firefox && v.door == string(testbed.EnvoyServe) {
			size = min(size, 32<<10) // Envoy resets a longer upload that it has refused, and Firefox then shows no page
		}
		v.from(host, submit("/gate", size))
		v.confirm()
		a := v.arrivedOnce(host, "/gate")
		v.expect("the form", a.form, strings.TrimSuffix(fmt.Sprint(submitted, " ", size), " 0"))
		v.expect("its origin", a.Header.Get("Origin"), v.url(host, ""))
	}
}

func (v visitor) cancelsAForm() {
	if !v.firefox {
		v.t.Log("only Firefox asks before it sends a form again")
		return
	}
	v.from("cancel.test", submit("/gate", 0))
	testbed.Eventually(v.t, "the browser's question", func() bool { return v.Answer(false) })
	v.await("Your form has not been sent")
	if v.reads("on its way") || !v.reads("Send the form") || len(v.arrived("cancel.test", "/gate")) > 0 {
		v.t.Fatalf("after Cancel the page says %q", v.eval("document.body.innerText"))
	}
	v.looksRight("unsent")
	v.leaveBy(`document.querySelector("button").click()`)
	v.confirm()
	v.expect("the form", v.arrivedOnce("cancel.test", "/gate").form, submitted)
}

const strictCookie = `document.cookie = "strict=1;SameSite=Strict"`

// provenance is what a site's CSRF defences and statistics go by.
func provenance(a arrival) string {
	return fmt.Sprint(a.Header.Get("Sec-Fetch-Site"), " from ", a.Referer(), ", strict cookie ", len(a.CookiesNamed("strict")) > 0)
}

func (v visitor) sendsAForeignForm() {
	const host, bank = "paid.localhost", "bank.localhost"
	v.from(host, strictCookie)
	v.from(bank, submit(v.url(host, "/gate/first"), 0))
	v.await("To send your form")
	if len(v.arrived(host, "/gate/first")) > 0 || v.eval(`document.querySelector("button").hidden`) != "true" {
		v.t.Fatal("the page sends another site's form as its own, or offers to")
	}
	v.looksRight("foreign")
	v.must(v.Reload())
	v.confirm()

	v.from(bank, submit(v.url(host, "/gate/second"), 0))
	v.await(challengeOrigin)
	for _, path := range []string{"/gate/first", "/gate/second"} {
		a := v.arrivedOnce(host, path)
		v.expect(path, a.form+" "+a.Header.Get("Origin")+" "+provenance(a),
			submitted+" "+v.url(bank, "")+" cross-site from "+v.url(bank, "/")+", strict cookie false")
	}
}

func (v visitor) followsLinks() {
	const news = "news.localhost"
	referer := v.url(news, "/")
	if v.firefox {
		referer = ""
	}
	for _, c := range []struct{ from, host, fragment, want string }{
		{news, "link.localhost", "", "cross-site from " + referer + ", strict cookie false"},
		{news, "anchor.localhost", "#section", "cross-site from , strict cookie false"},
		{"own.localhost", "own.localhost", "#section", "same-origin from " + v.url("own.localhost", "/start") + ", strict cookie true"},
		{news, "link.test", "", " from " + referer + ", strict cookie false"},
	} {
		url := v.url(c.host, "/gate?a=b"+c.fragment)
		v.from(c.host, strictCookie)
		v.from(c.from, follow(url))
		v.await(challengeOrigin)
		v.expect(url, provenance(v.arrivedOnce(c.host, "/gate")), c.want)
		v.expect("the address", v.eval("location"), url)
		testbed.Eventually(v.t, "the page to scroll to its fragment", func() bool { return v.eval("scrollY > 2000") == fmt.Sprint(c.fragment != "") })
		v.leaveBy("history.back()")
		v.await("Start")
	}
}

func (v visitor) hasALongHistory() {
	v.from("news.localhost", `Array.from({length: 60}, (_, i) => history.pushState(null, "", "#" + i))`)
	v.leaveBy(follow(v.url("late.localhost", "/gate")))
	v.await(challengeOrigin)
	v.expect("the request's site", v.arrivedOnce("late.localhost", "/gate").Header.Get("Sec-Fetch-Site"), "cross-site")
}

func (v visitor) downloads() {
	for host, from := range map[string]string{"files.localhost": "files.localhost", "mirror.localhost": "news.localhost"} {
		v.from(from, follow(v.url(host, "/gate/download")))
		testbed.Eventually(v.t, "the download", func() bool { return len(v.arrived(host, "/gate/download")) > 0 })
		v.await("Done. Your page or download")
		v.leaveBy("history.back()")
		v.await("Start")
		v.arrivedOnce(host, "/gate/download")
	}
}

// Plain HTTP can keep no cookie in another site's frame, so there the page offers a tab.
func (v visitor) opensAFrame() {
	frame := func(url string) string {
		return fmt.Sprintf(`document.body.append(Object.assign(document.createElement("iframe"), {src: %q, onload: () => document.body.append("Loaded")}))`, url)
	}
	v.from("portal.localhost", frame(v.url("widget.localhost", "/gate")))
	testbed.Eventually(v.t, "the framed page", func() bool { return len(v.arrived("widget.localhost", "/gate")) == 1 })

	v.from("portal.test", frame(v.url("widget.test", "/gate")))
	if v.firefox { // which gives every frame cookies of its own
		testbed.Eventually(v.t, "the framed page", func() bool { return len(v.arrived("widget.test", "/gate")) == 1 })
		return
	}
	v.await("Loaded")
	// The link is all that takes the focus. Keys that reach the frame's process early are lost.
	before, err := v.Tabs()
	v.must(err)
	testbed.Eventually(v.t, "a new tab", func() bool {
		v.must(v.TabAndEnter())
		tabs, err := v.Tabs()
		v.must(err)
		return tabs > before
	})
	testbed.Eventually(v.t, "the page in its own tab", func() bool { return len(v.arrived("widget.test", "/gate")) > 0 })
	v.must(v.Focus())
}

func (v visitor) usesASubdomain() {
	v.visit(v.url("www.shop.test", "/gate"))
	v.await(challengeOrigin)
	v.eval(fmt.Sprintf("new Image().src = %q", v.url("img.shop.test", "/gate.png")))
	testbed.Eventually(v.t, "the image", func() bool { return len(v.arrived("img.shop.test", "/gate.png")) == 1 })
}

func (v visitor) callsAnAPI() {
	v.visit("http://app.localhost:" + v.originPort + "/start")
	v.await("Start")
	call := func(path, key string) string {
		return v.eval(fmt.Sprintf(`(r => {
			r.open("GET", %q, false);
			r.setRequestHeader("X-Api-Key", %q);
			r.send();
			return [r.status, ...["X-RateLimit-Remaining", "X-Own", "Ccguard-Challenge"].map(name => r.getResponseHeader(name)), r.getResponseHeader("Retry-After") > 0];
		})(new XMLHttpRequest)`, v.url("api.localhost", path), key))
	}
	// Each path has a preflight, and the limit has room for the first only.
	v.expect("a call", call("/once/1", "a"), "200,0,own,,false")
	v.expect("a call with another key", call("/once/2", "b"), "200,0,own,,false")
	v.expect("a refused call", call("/once/3", "b"), "429,0,,,true")
	v.expect("a challenged call", call("/gate", "c"), "429,,,required,false")
	if n := len(v.arrived("api.localhost", "/once/2")); n != 1 {
		v.t.Errorf("the second call and its preflight reached the origin as %d requests", n)
	}
}

// looksRight checks the page on a phone, light and dark, and for what a screen reader
// needs. Pictures of it go to the folder in $CCGUARD_SHOTS, if that is set.
func (v visitor) looksRight(name string) {
	v.t.Helper()
	for paper, dark := range map[string]bool{"rgb(246, 247, 249)": false, "rgb(20, 24, 30)": true} {
		v.must(v.Emulate(browser.Phone, dark))
		testbed.Eventually(v.t, "the phone's width, text size and colours", func() bool {
			return v.eval(`(s => [document.documentElement.scrollWidth, s.fontSize, s.backgroundColor])(getComputedStyle(document.body))`) == "360,17px,"+paper
		})
		if dir := os.Getenv("CCGUARD_SHOTS"); dir != "" {
			png, err := v.Screenshot()
			v.must(err)
			testbed.WriteFile(v.t, filepath.Join(dir, fmt.Sprintf("%s-firefox-%t-dark-%t.png", name, v.firefox, dark)), string(png))
		}
	}
	v.expect("the language, whether the heading is the title, and the live regions", v.eval(`[document.documentElement.lang,
		document.querySelector("main h1").innerText == document.title, document.querySelectorAll("[role=status]").length]`), "en,true,1")
	v.must(v.Emulate(browser.Desktop, false))
}

func (v visitor) isRefusedOnAPhone() {
	v.do(v.t, testbed.Request{Host: "phone.test", Path: "/once", Header: http.Header{"X-Api-Key": nil}})
	v.visit(v.url("phone.test", "/once/cached"))
	v.await("Try again in 10 minutes")
	v.looksRight("refused")
	v.visit(v.url("phone.test", "/gate/cached"))
	v.await(challengeOrigin)
}

func (v visitor) waits() {
	// On a busy machine the wait may be over before the browser has asked.
	testbed.Eventually(v.t, "a refusal", func() bool {
		v.visit(v.url("brief.test", "/brief"))
		testbed.Eventually(v.t, "a page", func() bool { return v.reads("Too many") || v.reads(challengeOrigin) })
		return v.reads("Too many")
	})
	v.await("The wait is over")
	if v.reads("Try again") {
		v.t.Error("the page still names a wait")
	}
	v.looksRight("over")
	v.must(v.Reload())
	v.await(challengeOrigin)

	v.do(v.t, testbed.Request{Host: "count.test", Path: "/once", Header: http.Header{"X-Api-Key": nil}})
	v.visit(v.url("count.test", "/once"))
	v.await("Try again in 10 minutes")
	v.eval(`window.Date.now = (now => () => now() + 200_000)(window.Date.now)`)
	v.await("Try again in 7 minutes")
}

// A client that reads only once it has sent everything, as Firefox does, still gets its page.
func aRefusedUploadIsNotReset(t *testing.T, s *visitorSite) {
	conn, err := net.Dial("tcp", "127.0.0.1:"+s.port)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	const size = 32 << 20
	if _, err := fmt.Fprintf(conn, "POST /gate HTTP/1.1\r\nHost: a.test\r\nAccept: text/html\r\nContent-Length: %d\r\n\r\n%s", size, make([]byte, size)); err != nil {
		t.Fatal(err)
	}
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if page, err := io.ReadAll(response.Body); err != nil || !strings.Contains(string(page), "data-challenge") {
		t.Errorf("%d, %v: %.100s", response.StatusCode, err, page)
	}
}

func refusalsKeepTheirHeaders(t *testing.T, s *visitorSite) {
	r := s.do(t, testbed.Request{Path: "/gate/cached", Header: http.Header{"Accept": {"text/html"}}})
	if r.Header.Get("Cache-Control") != "no-store" || !strings.Contains(r.Header.Get("Content-Security-Policy"), "script-src") {
		t.Errorf("a challenge has the header %v", r.Header)
	}
	if s.door == string(testbed.Caddy) && r.Header.Get("X-Frame-Options") != "DENY" {
		t.Errorf("the site's other headers are lost: %v", r.Header)
	}
	for i, c := range []struct{ left, want string }{{"70", "[50] [49]"}, {"7", "[99] [7]"}} {
		if s.door == string(testbed.EnvoyServe) && i == 1 {
			c.want = "[50] [48]" // ccguard does not see the response
		}
		h := s.do(t, testbed.Request{Path: "/quota?left=" + c.left}).Header
		if got := fmt.Sprint(h.Values("X-RateLimit-Limit"), h.Values("X-RateLimit-Remaining")); got != c.want {
			t.Errorf("with %s left at the origin, limit and remainder are %s, want %s", c.left, got, c.want)
		}
	}
}
