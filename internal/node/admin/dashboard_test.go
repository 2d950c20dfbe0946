package admin

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/tests/testbed"
	"github.com/ccguard/ccguard/internal/tests/testbed/browser"
)

type tab struct {
	t   *testing.T
	ctx context.Context
}

func (b tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	must(b.t, chromedp.Do(b.ctx, steps...))
}

func (b tab) eval(expression string) string {
	b.t.Helper()
	text, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("Promise.resolve("+expression+").then(String)", chromedp.EvalAwaitPromise))
	must(b.t, err)
	return text
}

func (b tab) sees(selector, text string) {
	b.t.Helper()
	testbed.Eventually(b.t, selector+" to show "+text, func() bool {
		return strings.Contains(b.eval(fmt.Sprintf("(e => e.checkVisibility() && e.innerText)(document.querySelector(%q))", selector)), text)
	})
}

// click uses the mouse. It finds the spot itself, since rows are replaced every second.
func (b tab) click(selector string) {
	b.t.Helper()
	var x, y float64
	_, err := fmt.Sscan(b.eval(fmt.Sprintf(`(e => { e.scrollIntoView({block: "center"}); const r = e.getBoundingClientRect();
		return (r.x + r.width/2) + " " + (r.y + r.height/2) })(document.querySelector(%q))`, selector)), &x, &y)
	must(b.t, err)
	b.do(chromedp.MouseEvent("mouseMoved", x, y), chromedp.MouseClickXY(x, y))
}

func (b tab) enter(selector, text string) {
	b.t.Helper()
	b.do(chromedp.SendKeys(chromedp.CSS(selector), text+"\r"))
}

func TestDashboard(t *testing.T) {
	ctx := browser.Start(t)
	open := func(t *testing.T, url string) tab {
		b := tab{t, ctx}
		b.do(chromedp.EmulateViewport(1200, 900), chromedp.MouseEvent("mouseMoved", 0, 0), chromedp.Navigate(url))
		return b
	}

	t.Run("shows traffic and unbans", func(t *testing.T) {
		s := startSite(t, "")
		s.visit("192.0.2.1", 6)
		b := open(t, s.URL)
		b.sees("#refused-note", "4 since the start")
		b.sees("#rules", "sliding_log 2/1m")
		b.sees("#top-refusals", "192.0.2.1")
		b.sees("#bans", "rule limit")
		b.enter("#why input", "192.0.2.1")
		b.sees("#reasons", "banned")
		b.click(`#bans [aria-label="Unban 192.0.2.1"]`)
		b.sees("#bans", "Nobody is banned")
		b.sees("#reasons", "2 left of 2/1m")
		expect(t, "allow", s.visit("192.0.2.1", 1))
		testbed.Eventually(t, "a rate above zero", func() bool {
			s.visit("198.51.100.1", 10)
			return strings.ContainsAny(b.eval(`document.querySelector("#admitted").innerText`), "123456789")
		})
	})

	t.Run("bans and forces the attack state", func(t *testing.T) {
		s := startSite(t, "")
		b := open(t, s.URL)
		b.sees("#state", "Calm")
		b.enter("#ban input", "203.0.113.0/24")
		b.sees("#bans", "203.0.113.0/24")
		expect(t, "banned", s.visit("203.0.113.5", 1))
		b.enter("#ban input", "nonsense")
		b.sees("#notice", "not an address")
		b.do(chromedp.SetValue(chromedp.CSS("#policy"), "api"))
		b.click(`#modes [value="on"]`)
		b.sees("#state", "Under attack")
		g := s.engine.Current()
		expect(t, "auto on", g.Policy("default").Stats().Mode, g.Policy("api").Stats().Mode)

		s.breakDisk()
		b.sees("#warning", "no space left")
		s.Close()
		b.sees("#state", "No answer")
	})

	t.Run("keeps clients' text as text, on a phone too", func(t *testing.T) {
		const markup = `<img src=x onerror=alert(1)><b>bold</b>`
		s := startSite(t, "")
		s.send("default", "2001:db8:ffff:ffff::1", 5, "/"+strings.Repeat("w", 100), markup)
		b := open(t, s.URL)
		b.do(chromedp.EmulateViewport(360, 700))
		b.sees("#top-requests", markup)
		expect(t, "0", b.eval(`document.querySelectorAll("main img, main b").length`))
		expect(t, "true", b.eval(`document.documentElement.scrollWidth <= innerWidth`))
		expect(t, "TypeError", b.eval(`(async () => document.body.innerHTML = "<b>")().catch(e => e.name)`))
	})

	t.Run("asks for the token", func(t *testing.T) {
		b := open(t, startSite(t, "s3crét").URL)
		b.sees("#login", "token")
		b.enter("#login input", "guess")
		b.sees("#warning", "not the right one")
		b.eval(`document.querySelector("#login input").value = "s3crét"`)
		b.click("#login button")
		b.sees("#rules", "limit")
	})

	t.Run("is closed to other sites", func(t *testing.T) {
		s := startSite(t, "")
		other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "<p>another site") }))
		defer other.Close()
		b := open(t, other.URL)
		b.eval(fmt.Sprintf(`fetch("%s/ccguard/ban", {method: "POST", mode: "no-cors", body: '{"key":"192.0.2.1","duration":"1h"}'}).catch(() => {})`, s.URL))
		expect(t, "TypeError", b.eval(fmt.Sprintf(`fetch("%s/ccguard/status").catch(e => e.name)`, s.URL)))
		if got := s.visit("192.0.2.1", 1); got != engine.Allow {
			t.Errorf("the other site's ban gave %v", got)
		}
		open(t, strings.Replace(s.URL, "127.0.0.1", "rebound.test", 1)+"/ccguard/status").sees("body", "answers only to localhost")
	})
}
