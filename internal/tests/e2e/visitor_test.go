package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	cdpbrowser "github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/cdproto/target"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/ccguard/ccguard/internal/tests/testbed"
	"github.com/ccguard/ccguard/internal/tests/testbed/browser"
)

// A visitor is a tab on a site. Hosts under .localhost are secure contexts, as
// over HTTPS, and those under .test are not.
type visitor struct {
	challengeTab
	*visitorSite
}

func TestVisitorsLoseNothing(t *testing.T) {
	t.Parallel()
	for _, door := range []string{string(testbed.Caddy), string(testbed.EnvoyServe), string(testbed.NginxHop), middlewareDoor} {
		t.Run(door, func(t *testing.T) {
			s := startVisitorSite(t, door, envoyEdit(t, envoyPatient...))
			t.Run("headers", func(t *testing.T) { refusalsKeepTheirHeaders(t, s) })
			chromium := browser.Start(t, chromedp.Flag("host-resolver-rules", "MAP *.test 127.0.0.1, MAP *.localhost 127.0.0.1, MAP * ~NOTFOUND"))
			tab := challengeOpenTab(t, chromium, "")
			for name, story := range map[string]func(visitor){
				"form": visitor.sendsAForm, "foreign form": visitor.sendsAForeignForm, "links": visitor.followsLinks,
				"download": visitor.downloads, "frame": visitor.opensAFrame, "subdomain": visitor.usesASubdomain,
				"cors": visitor.callsAnAPI, "phone": visitor.isRefusedOnAPhone,
			} {
				t.Run(name, func(t *testing.T) { story(visitor{challengeTab{t, tab.ctx}, s}) })
			}
		})
	}
}

// from opens a page on host, and runs a script there.
func (v visitor) from(host, script string) {
	v.t.Helper()
	v.visit(v.url(host, "/start"))
	v.await("Start")
	v.leaveBy(script)
}

// leaveBy runs a script whose page may be gone before it returns.
func (v visitor) leaveBy(script string) {
	v.t.Helper()
	if _, err := chromedp.Run(v.ctx, chromedp.Evaluate[string]("String("+script+")")); err != nil && !strings.Contains(err.Error(), "navigated or closed") {
		v.t.Fatal(err)
	}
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
	for host, size := range map[string]int{"form.test": 0, "upload.localhost": 8 << 20} {
		v.from(host, submit("/gate", size))
		v.await(challengeOrigin)
		a := v.arrivedOnce(host, "/gate")
		v.expect("the form", a.form, strings.TrimSuffix(fmt.Sprint(submitted, " ", size), " 0"))
		v.expect("its origin", a.Header.Get("Origin"), v.url(host, ""))
	}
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
	_, err := chromedp.Call(v.ctx, page.Reload, page.ReloadParams{})
	v.must(err)
	v.await(challengeOrigin)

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
	for _, c := range []struct{ from, host, fragment, want string }{
		{news, "link.localhost", "", "cross-site from " + v.url(news, "/") + ", strict cookie false"},
		{news, "anchor.localhost", "#section", "cross-site from , strict cookie false"},
		{"own.localhost", "own.localhost", "#section", "same-origin from " + v.url("own.localhost", "/start") + ", strict cookie true"},
		{news, "link.test", "", " from " + v.url(news, "/") + ", strict cookie false"},
	} {
		url := v.url(c.host, "/gate?a=b"+c.fragment)
		v.from(c.host, strictCookie)
		v.from(c.from, fmt.Sprintf("location.assign(%q)", url))
		v.await(challengeOrigin)
		v.expect(url, provenance(v.arrivedOnce(c.host, "/gate")), c.want)
		v.expect("the address", v.eval("location"), url)
		testbed.Eventually(v.t, "the page to scroll to its fragment", func() bool { return v.eval("scrollY > 2000") == fmt.Sprint(c.fragment != "") })
		v.leaveBy("history.back()")
		v.await("Start")
	}
}

func (v visitor) downloads() {
	_, err := chromedp.Call(v.ctx, cdpbrowser.SetDownloadBehavior, cdpbrowser.SetDownloadBehaviorParams{Behavior: "deny"})
	v.must(err)
	for host, from := range map[string]string{"files.localhost": "files.localhost", "mirror.localhost": "news.localhost"} {
		v.from(from, fmt.Sprintf("location.assign(%q)", v.url(host, "/gate/download")))
		testbed.Eventually(v.t, "the download", func() bool { return len(v.arrived(host, "/gate/download")) > 0 })
		v.await("Done. Your page or download")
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
	v.await("Loaded")
	// The link is all that takes the focus. Keys that reach the frame's process early are lost.
	targets := func() int {
		all, err := chromedp.Call(v.ctx, target.GetTargets, target.GetTargetsParams{})
		v.must(err)
		return len(slices.DeleteFunc(all.TargetInfos, func(i *target.Info) bool { return i.Type != "page" }))
	}
	before := targets()
	testbed.Eventually(v.t, "a new tab", func() bool {
		v.must(chromedp.Do(v.ctx, chromedp.KeyEvent(kb.Tab), chromedp.KeyEvent(kb.Enter)))
		return targets() > before
	})
	testbed.Eventually(v.t, "the page in its own tab", func() bool { return len(v.arrived("widget.test", "/gate")) > 0 })
	_, err := chromedp.Call(v.ctx, page.BringToFront, struct{}{})
	v.must(err)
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

func (v visitor) isRefusedOnAPhone() {
	_, err := chromedp.Call(v.ctx, emulation.SetDeviceMetricsOverride, emulation.SetDeviceMetricsOverrideParams{Width: 360, Height: 640, DeviceScaleFactor: 1, Mobile: true})
	v.must(err)
	v.do(v.t, testbed.Request{Host: "phone.test", Path: "/once", Header: http.Header{"X-Api-Key": nil}})
	v.visit(v.url("phone.test", "/once/cached"))
	v.await("Try again in 10 minutes")
	v.expect("the width and the size of the text", v.eval(`[document.documentElement.scrollWidth, getComputedStyle(document.body).fontSize]`), "360,17px")
	v.visit(v.url("phone.test", "/gate/cached"))
	v.await(challengeOrigin)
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
