package e2e

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"

	"github.com/ccguard/ccguard/internal/defences/challenge"
	"github.com/ccguard/ccguard/internal/tests/testbed"
	"github.com/ccguard/ccguard/internal/tests/testbed/browser"
)

func challengeRules(settings string) string {
	return "policy default {\nchallenge {\n" + settings + "\n}\nrule gate {\naction challenge\n}\n}"
}

var challengeDoors = []testbed.Kind{testbed.Caddy, testbed.EnvoyServe}

func TestChallengeWithoutABrowser(t *testing.T) {
	for _, kind := range challengeDoors {
		t.Run(string(kind), func(t *testing.T) {
			clock := testbed.NewClock(t)
			d := testbed.StartDoor(t, kind, testbed.DoorOptions{
				Rules: challengeRules("difficulty 12\npass_ttl 10m\nper_pass 3/1m"), Clock: clock,
				EditEnvoy: envoyEdit(t, envoyPatient...),
			})
			visit := func(host, client, pass string, more http.Header) testbed.Response {
				header := http.Header{"Accept": {"text/html,*/*;q=0.8"}, "Cookie": {challenge.CookieName + "=" + pass}}
				for name, values := range more {
					header[name] = values
				}
				return d.Do(testbed.Request{Host: host, Client: client, Header: header})
			}
			earn := func(more http.Header) string {
				t.Helper()
				r := visit("a.test", "192.0.2.1", "", more)
				cookie, err := challenge.Solve([]byte(r.Body))
				if err != nil || r.Status != http.StatusTooManyRequests || r.RetryAfter != 0 ||
					r.Header.Get("Cache-Control") != "no-store" ||
					r.Header.Get("Content-Security-Policy") != challenge.ContentSecurityPolicy {
					t.Fatalf("no challenge (%v): %+v", err, r)
				}
				return cookie.Value
			}
			expect := func(what, verdict string, r testbed.Response) {
				t.Helper()
				if r.Verdict != verdict || (r.Status == http.StatusOK) != (verdict == "allow") {
					t.Errorf("%s: %d %s, want %s", what, r.Status, r.Verdict, verdict)
				}
			}

			for name, r := range map[string]testbed.Request{
				"feed reader": {Header: http.Header{"Accept": {"application/atom+xml, text/html;q=0.5"}}},
				"API call":    {Header: http.Header{"Accept": {"application/json"}}},
				"image":       {Header: http.Header{"Accept": {"image/webp,*/*;q=0.8"}}},
				"POST":        {Method: "POST", Header: http.Header{"Accept": {"*/*"}}},
			} {
				got := d.Do(r)
				if got.Status != http.StatusTooManyRequests || got.RetryAfter != 0 || got.Header.Get("Ccguard-Challenge") == "" || strings.Contains(got.Body, "<") {
					t.Errorf("%s: %+v", name, got)
				}
			}

			elsewhere := http.Header{"X-Forwarded-Host": {"b.test"}, "X-Original-Uri": {"/b"}}
			pass := earn(elsewhere)
			expect("another host's pass", "challenge", visit("b.test", "192.0.2.1", pass, nil))
			expect("another host's pass, naming that host", "challenge", visit("b.test", "192.0.2.1", pass, http.Header{"X-Forwarded-Host": {"a.test"}}))
			expect("edited difficulty", "challenge", visit("a.test", "192.0.2.1", "00"+pass[2:], nil))
			// Solve counts up from 1, so all below its nonce are wrong.
			if wrong := pass[:64] + fmt.Sprintf("%016x", 1); wrong != pass {
				expect("wrong nonce", "challenge", visit("a.test", "192.0.2.1", wrong, nil))
			}
			if d.Origin.Hits() != 0 {
				t.Errorf("%d requests without a pass reached the origin", d.Origin.Hits())
			}

			expect("solved", "allow", visit("a.test", "192.0.2.1", pass, elsewhere))
			expect("challenged over IPv4, solved over IPv6", "allow", visit("a.test", "2001:db8::1", pass, nil))
			expect("shared", "allow", visit("a.test", "198.51.100.1", pass, nil))
			expect("shared past per_pass", "challenge", visit("a.test", "198.51.100.2", pass, nil))
			expect("another visitor of the same moment", "allow", visit("a.test", "192.0.2.1", earn(nil), nil))

			clock.Advance(10*time.Minute - time.Second)
			expect("about to expire", "allow", visit("a.test", "192.0.2.1", pass, nil))
			clock.Advance(time.Second)
			expect("expired", "challenge", visit("a.test", "192.0.2.1", pass, nil))
		})
	}
}

// challengeTab is a browser tab on a door.
type challengeTab struct {
	t   *testing.T
	ctx context.Context
}

// challengeOpenTab opens a tab that runs script before that of every page.
func challengeOpenTab(t *testing.T, chromium context.Context, script string) challengeTab {
	t.Helper()
	ctx, closeTab := chromedp.NewContext(chromium)
	t.Cleanup(closeTab)
	tab := challengeTab{t, ctx}
	tab.must(chromedp.Do(ctx))
	_, err := chromedp.Call(ctx, page.AddScriptToEvaluateOnNewDocument, page.AddScriptToEvaluateOnNewDocumentParams{Source: script})
	tab.must(err)
	return tab
}

func (b challengeTab) must(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
}

// visit starts to load a URL. The page may reload before it has loaded.
func (b challengeTab) visit(url string) {
	b.t.Helper()
	_, err := chromedp.Call(b.ctx, page.Navigate, page.NavigateParams{URL: url})
	b.must(err)
}

func (b challengeTab) eval(expression string) string {
	b.t.Helper()
	text, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+expression+")"))
	b.must(err)
	return text
}

// await waits until a visitor can read text on the loaded page.
func (b challengeTab) await(text string) {
	b.t.Helper()
	testbed.Eventually(b.t, "the page to say "+text, func() bool {
		// This fails while the page reloads.
		shown, _ := chromedp.Run(b.ctx, chromedp.Evaluate[string](`document.readyState == "complete" ? document.body.innerText : ""`))
		return strings.Contains(shown, text)
	})
}

const (
	challengeOrigin = "Served by the origin."
	// challengeCount counts the tab's page loads in window.name, which reloads keep.
	challengeCount = `window.name = Number(window.name) + 1;`
	// challengePause holds the search until resume() is called.
	challengePause = `{
		const post = MessagePort.prototype.postMessage;
		MessagePort.prototype.postMessage = function (m) {
			window.resume = () => { MessagePort.prototype.postMessage = post; this.postMessage(m) };
		};
	}`
)

func (b challengeTab) expectLoads(want string) {
	b.t.Helper()
	if got := b.eval("window.name"); got != want {
		b.t.Errorf("the page was loaded %s times, want %s", got, want)
	}
}

func TestChallengeInChromium(t *testing.T) {
	chromium := browser.Start(t)
	// Every case has a host, and so cookies, of its own.
	hosts := 0
	site := func(d *testbed.Door) string {
		_, port, _ := net.SplitHostPort(d.Addr)
		hosts++
		return fmt.Sprintf("http://site%d.test:%s", hosts, port)
	}

	var d *testbed.Door
	for i, kind := range challengeDoors {
		// The browser's clock is a year ahead of one door's, and a year behind the other's.
		clock := testbed.NewClock(t)
		clock.Set(time.Now().AddDate(2*i-1, 0, 0))
		d = testbed.StartDoor(t, kind, testbed.DoorOptions{Rules: challengeRules("pass_ttl 1h"), Clock: clock, EditEnvoy: envoyEdit(t, envoyPatient...)})

		t.Run(string(kind)+"/plain HTTP", func(t *testing.T) {
			tab := challengeOpenTab(t, chromium, challengeCount)
			url := site(d) + "/a/b?c=d#e"
			tab.visit(url)
			tab.await(challengeOrigin)
			tab.expectLoads("2")
			if got := tab.eval("[location, crypto.subtle, document.cookie.split(';').length]"); got != url+",,1" {
				t.Errorf("location, WebCrypto and number of cookies: %s", got)
			}
			if got := tab.eval("(r => (r.open('GET', '/other', false), r.send(), r.status))(new XMLHttpRequest)"); got != "200" {
				t.Errorf("another path answers %s", got)
			}
		})

		t.Run(string(kind)+"/two tabs", func(t *testing.T) {
			url := site(d)
			tabs := []challengeTab{
				challengeOpenTab(t, chromium, challengeCount+challengePause),
				challengeOpenTab(t, chromium, challengeCount+challengePause),
			}
			for _, tab := range tabs {
				tab.visit(url)
				tab.await("Checking your browser")
			}
			// Each door has them solved in another order.
			for _, tab := range []challengeTab{tabs[i], tabs[1-i]} {
				tab.eval("resume()")
				tab.await(challengeOrigin)
				tab.expectLoads("2")
			}
		})

		t.Run(string(kind)+"/cookies off", func(t *testing.T) {
			tab := challengeOpenTab(t, chromium, challengeCount)
			_, err := chromedp.Call(tab.ctx, emulation.SetDocumentCookieDisabled, emulation.SetDocumentCookieDisabledParams{Disabled: true})
			tab.must(err)
			tab.visit(site(d))
			tab.await("Allow cookies")
			tab.expectLoads("1")
		})
	}

	// The rest is about the page, which is the same through every door.
	if err := d.Reload(challengeRules("difficulty 15")); err != nil {
		t.Fatal(err)
	}

	t.Run("scripts off", func(t *testing.T) {
		tab := challengeOpenTab(t, chromium, "")
		_, err := chromedp.Call(tab.ctx, emulation.SetScriptExecutionDisabled, emulation.SetScriptExecutionDisabledParams{Value: true})
		tab.must(err)
		tab.visit(site(d))
		tab.await("needs JavaScript")
		tab.eval(submit("/", 0))
		tab.await("Your form has not been sent")
	})

	t.Run("pass refused", func(t *testing.T) {
		tab := challengeOpenTab(t, chromium, challengeCount)
		// A stale cookie on a longer path is sent first, and enough of them hide the pass.
		url := site(d) + "/a/b/c/d/"
		for _, path := range []string{"/a", "/a/b", "/a/b/c", "/a/b/c/d"} {
			_, err := chromedp.Call(tab.ctx, network.SetCookie, network.SetCookieParams{Name: challenge.CookieName, Value: "stale", URL: url, Path: path})
			tab.must(err)
		}
		tab.visit(url)
		tab.await("keeps asking")
		tab.expectLoads("4")

		_, err := chromedp.Call(tab.ctx, network.ClearBrowserCookies, struct{}{})
		tab.must(err)
		tab.must(chromedp.Do(tab.ctx, chromedp.Click(chromedp.CSS("button"))))
		tab.await(challengeOrigin)
	})

	t.Run("storage off", func(t *testing.T) {
		tab := challengeOpenTab(t, chromium, challengeCount+`Object.defineProperty(window, "sessionStorage", {get() { throw new Error }})`)
		tab.visit(site(d))
		tab.await("Reload the page to continue")
		tab.expectLoads("1")
		tab.must(chromedp.Do(tab.ctx, chromedp.Click(chromedp.CSS("button"))))
		tab.await(challengeOrigin)
	})

	t.Run("timers stopped, as in a background tab", func(t *testing.T) {
		tab := challengeOpenTab(t, chromium, `setTimeout = setInterval = requestAnimationFrame = requestIdleCallback = () => 0`)
		tab.visit(site(d))
		tab.await(challengeOrigin)
	})

	t.Run("Chinese, styled, with progress", func(t *testing.T) {
		tab := challengeOpenTab(t, chromium, challengePause)
		_, err := chromedp.Call(tab.ctx, emulation.SetUserAgentOverride, emulation.SetUserAgentOverrideParams{UserAgent: "test", AcceptLanguage: "zh-CN,zh,en"})
		tab.must(err)
		tab.visit(site(d))
		tab.await("正在验证")
		const look = `[getComputedStyle(document.body).margin, document.querySelector("progress").checkVisibility(), performance.getEntriesByType("resource").length]`
		if got := tab.eval(look); got != "0px,true,0" {
			t.Errorf("margin, progress bar and resources loaded: %s", got)
		}
		tab.eval("resume()")
		tab.await(challengeOrigin)
	})
}
