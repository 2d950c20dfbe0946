package admin

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/tests/testbed/browser"
)

func TestDashboard(t *testing.T) {
	b := browser.Open(t)
	for name, test := range map[string]func(*testing.T, browser.Tab){
		"shows traffic, and unbans":                showsTrafficAndUnbans,
		"bans, and forces the attack state":        bansAndForcesTheAttackState,
		"answers the first questions":              answersTheFirstQuestions,
		"lets a limited client in":                 letsALimitedClientIn,
		"resets and bans a customer by value":      resetsAndBansACustomerByValue,
		"unbans only the one meant":                unbansOnlyTheOneMeant,
		"names all that an unban lifts and leaves": namesAllThatAnUnbanLiftsAndLeaves,
		"keeps a lookup current":                   keepsALookupCurrent,
		"says plainly that there is no answer":     saysPlainlyThatThereIsNoAnswer,
		"is not calm while the server hangs":       isNotCalmWhileTheServerHangs,
		"shows each state of health":               showsEachStateOfHealth,
		"shows incidents":                          showsIncidents,
		"fits a phone":                             fitsAPhone,
		"asks for the token":                       asksForTheToken,
		"is closed to other sites":                 isClosedToOtherSites,
	} {
		t.Run(name, func(t *testing.T) {
			b := b.For(t)
			b.Resize(browser.Desktop)
			test(t, b)
		})
	}
}

// agree answers the open question, once it has shown the text.
func agree(b browser.Tab, text string) {
	b.Sees("#question", text)
	b.ClickUntilGone("#question .primary")
}

func showsTrafficAndUnbans(t *testing.T, b browser.Tab) {
	s := startSite(t, "")
	s.visit("192.0.2.1", 6)
	s.visit("198.51.100.2", 1)
	s.send("api", "192.0.2.7", 3, "/", "")
	b.Go(s.URL + "#order=refusals")
	b.Sees("#refusals", "5 refused and 5 admitted")
	b.Sees("#refusals", "sliding_log 2/1m")
	b.Sees("#refusals", "deny lists")
	b.Sees("#top", "192.0.2.7shadow: 2 admitted")
	b.Sees("#bans", "rule limit")
	b.Enter("#lookup input", "192.0.2.1")
	b.Sees("#lookup", "banned")
	b.Click(`#bans [aria-label="Unban… 192.0.2.1"]`)
	agree(b, "Unban 192.0.2.1?")
	b.Sees("#bans", "Nobody is banned")
	b.Sees("#lookup", "2 left of 2/1m")
	expect(t, "allow", s.visit("192.0.2.1", 1))
}

func bansAndForcesTheAttackState(t *testing.T, b browser.Tab) {
	s := startSite(t, "")
	b.Go(s.URL)
	b.Sees("#state", "Not guarded")
	b.Enter("#bans input", "203.0.113.9/2")
	b.Sees("#question", "1,073,741,824 addresses")
	b.ClickUntilGone("#question button")
	expect(t, "[]", s.engine.Bans())
	b.Enter("#bans input", "203.0.113.0/24")
	agree(b, "Ban 203.0.113.0/24 from every policy for 1h?")
	b.Sees("#bans table", "203.0.113.0/24")
	expect(t, "banned", s.visit("203.0.113.5", 1))
	b.Sees("#refusals", "manual bans")
	b.Enter("#bans input", "nonsense")
	b.Sees("#notice", "not an address")
	b.Eval(`(e => { e.value = "api"; e.dispatchEvent(new Event("change")) })(document.querySelector("#policy"))`)
	b.Reload()
	b.Sees("#refusals", "trial")
	b.Click(`#modes [value="on"]`)
	agree(b, "policy api")
	b.Sees("#state", "attack state on")
	g := s.engine.Current()
	expect(t, "auto on", g.Policy("default").Stats().Mode, g.Policy("api").Stats().Mode)
	s.breakDisk()
	b.Sees("#warning", "no space left")
}

func answersTheFirstQuestions(t *testing.T, b browser.Tab) {
	s := startSite(t, "")
	s.load("policy default { deny 10.0.0.0/8; protect }")
	s.browse("192.0.2.1")
	for i := range 100 {
		s.answer(fmt.Sprintf("10.0.%d.1", i), "/search", 0, 0)
	}
	b.Go(s.URL)
	b.Sees("#site", "Busy, but protected")
	b.Sees("#users", "100% served")
	b.Sees("#attackers", "100% of refusals ask for /search")
	b.Sees("#top tbody tr", "192.0.2.1known client")
	expect(t, "Look up", b.Eval(`document.querySelector("#top tbody button").innerText`))
	b.Sees("#protect", "No limit")
	b.Click(`#top [value="path"]`)
	b.Sees("#top tbody tr", "/search")
	b.Click(`#history [value="day"]`)
	b.Sees("#history", "means of 4 min")
}

func showsEachStateOfHealth(t *testing.T, b browser.Tab) {
	s := startSite(t, "")
	s.load("policy default { protect; deny 10.0.0.0/8; rule wide { match { path /export }; action deny } }")
	s.browse("192.0.2.1")
	b.Go(s.URL)
	for _, step := range []struct {
		client, path string
		status, n    int
		state, users string
	}{
		{"192.0.2.1", "/", http.StatusOK, 1, "Fine", "100% served"},
		{"10.0.0.1", "/", 0, 200, "Busy, but protected", "100% served"},
		{"192.0.2.1", "/export", 0, 5, "Users are suffering", "50% served"},
		{"192.0.2.1", "/", http.StatusBadGateway, 5, "The origin is down", "5 failed"},
	} {
		s.pass(time.Minute)
		for n := range step.n {
			if n < 5 && step.status != http.StatusBadGateway {
				s.answer("192.0.2.1", "/", http.StatusOK, time.Millisecond)
			}
			s.answer(step.client, step.path, step.status, time.Millisecond)
		}
		b.Sees("#state", step.state)
		b.Sees("#site", step.state)
		b.Sees("#users", step.users)
	}
	s.pass(time.Minute)
	s.load("policy default { protect; shadow }")
	b.Sees("#state", "Not guarded")
	b.Sees("#site", "Remove shadow")

	post[Status](s, "attack", Order{Mode: "on"})
	s.pass(3 * time.Minute)
	s.answer("10.0.0.1", "/", http.StatusOK, time.Millisecond)
	b.Sees("#state", "attack state on (forced)")
	b.Sees("#attackers", "No attack is seen")
}

func letsALimitedClientIn(t *testing.T, b browser.Tab) {
	s := startSite(t, "")
	s.load("policy default { rule agent { key header:User-Agent; sliding_log 2/1m } }")
	s.visit("192.0.2.1", 3)
	b.Go(s.URL)
	b.Enter("#lookup input", "192.0.2.1")
	b.Sees("#lookup", "limited")
	b.Click("#lookup td button")
	agree(b, "clears its counts")
	b.Sees("#lookup", "not refused for its address")
	expect(t, "allow", s.visit("192.0.2.1", 1))
}

func resetsAndBansACustomerByValue(t *testing.T, b browser.Tab) {
	const token = "Bearer s3cret"
	s := startSite(t, "")
	s.load(customerRules)
	s.call(token, 3)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if seen := fmt.Sprint(r.RequestURI, r.Header); strings.Contains(seen, "s3cret") {
			t.Errorf("a proxy could log %s", seen)
		}
		s.Config.Handler.ServeHTTP(w, r)
	}))
	defer proxy.Close()
	b.Resize(browser.Phone)
	b.Go(proxy.URL)
	b.Enter("#lookup input", token)
	b.Sees("#lookup", "not an address")
	b.Eval(`(e => { e.value = "By header:Authorization in default"; e.dispatchEvent(new Event("change")) })(document.querySelector("#lookup .heading select"))`)
	b.Enter("#lookup input", token)
	b.Sees("#lookup", "defaultlimited")
	b.Sees("#lookup", "98 left of 100/1d")
	expect(t, "true", b.Eval(`document.documentElement.scrollWidth <= innerWidth`))
	b.Click("#lookup .orders button")
	agree(b, "Reset “"+token+"”?")
	b.Sees("#lookup", "100 left of 100/1d")
	b.ClickUntil("#lookup .orders button:last-child", "#question", "Ban “"+token+"” from policy default for 1h?")
	agree(b, "Ban")
	b.Sees("#lookup", "defaultbanned")
	expect(t, "banned allow", s.call(token, 1), s.call("Bearer other", 1))
	expect(t, "false", b.Eval(`JSON.stringify([location.href, history.state, sessionStorage, localStorage, document.cookie]).includes("s3cret")`))

	s.load(rules)
	b.Sees("#refusals", "trial")
	expect(t, "false,", b.Eval(`[document.querySelector("#lookup .orders").checkVisibility(), document.querySelector("#lookup input").value]`))
}

func unbansOnlyTheOneMeant(t *testing.T, b browser.Tab) {
	s := startSite(t, "")
	for i := range 12 {
		s.visit(fmt.Sprint("192.0.2.", i), 4)
	}
	b.Go(s.URL)
	b.Sees("#bans", "1 to 8 of 12")
	b.Click("#bans .choice button:last-child")
	b.Sees("#bans", "9 to 12 of 12")
	b.Click(`#bans [aria-label="Unban… 192.0.2.2"]`)
	b.ClickAgain()
	b.Sees("#question", "Unban 192.0.2.2?")
	expect(t, "12", len(s.engine.Bans()))
	agree(b, "lifts 1 ban")
	b.ClickAgain()
	b.Sees("#bans", "9 to 11 of 11")
	expect(t, "false allow", b.Eval(`document.querySelector("#question").open`), s.visit("192.0.2.2", 1))
	b.ClickUntil("#notice button", "#notice", "Restored 1 ban")
	expect(t, "12 banned", len(s.engine.Bans()), s.visit("192.0.2.2", 1))
}

func namesAllThatAnUnbanLiftsAndLeaves(t *testing.T, b browser.Tab) {
	s := startSite(t, "")
	s.visit("192.0.2.1", 4)
	post[Ban](s, "ban", Order{Key: "192.0.2.0/24", Duration: "1h"})
	post[Ban](s, "ban", Order{Key: "192.0.0.0/16", Duration: "1h", Policy: "default"})
	post[Ban](s, "ban", Order{Key: "203.0.113.1", Duration: "1h", Policy: "api"})
	s.load("policy default { rule limit { sliding_log 2/1m } }")
	b.Go(s.URL)
	b.Sees("#bans", "203.0.113.1void")
	b.Click(`#bans [aria-label="Unban… 192.0.2.0/24"]`)
	agree(b, "192.0.2.1, by rule limit")
	b.Sees("#notice", "Lifted 2 bans: 192.0.2.0/24, 192.0.2.1.")
	b.Sees("#notice", "192.0.0.0/16 is banned from policy default")
	b.ClickUntil(`#bans [aria-label="Remove… 203.0.113.1"]`, "#question", "Unban 203.0.113.1?")
	agree(b, "policy api")
	b.Sees("#notice", "Lifted 1 ban: 203.0.113.1.")
	expect(t, "1", len(s.engine.Bans()))
}

func keepsALookupCurrent(t *testing.T, b browser.Tab) {
	s := startSite(t, "")
	post[Ban](s, "ban", Order{Key: "2001:db8:1:2::/64", Duration: "1m"})
	b.Go(s.URL)
	b.Enter("#lookup input", "2001:db8:1:2::/64")
	b.Sees("#lookup", "defaultbanned")
	s.pass(time.Minute)
	b.Sees("#lookup", "defaultclear")
	expect(t, "0", b.Eval(`document.querySelectorAll("#lookup td button").length`))
	b.Enter("#lookup input", "nonsense")
	b.Sees("#lookup", "not an address")
	expect(t, "1", b.Eval(`document.querySelectorAll("#lookup tr").length`))
}

func saysPlainlyThatThereIsNoAnswer(t *testing.T, b browser.Tab) {
	s := startSite(t, "")
	post[Status](s, "attack", Order{Mode: "on"})
	var down atomic.Bool
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if down.Load() {
			http.Error(w, "<h1>Bad Gateway</h1>", http.StatusBadGateway)
		} else {
			s.Config.Handler.ServeHTTP(w, r)
		}
	}))
	defer proxy.Close()
	b.Resize(browser.Phone)
	b.Go(proxy.URL)
	b.Sees("#node", "Memory")
	b.Eval(`scrollTo(0, document.body.scrollHeight)`)
	down.Store(true)
	b.Sees("#warning", "answers in its place, with status 502")
	expect(t, "No answer · ccguard true", b.Eval("document.title"), b.Eval(`scrollY > 0 && document.querySelector("#state").getBoundingClientRect().top >= 0`))
	proxy.Close()
	b.Sees("#warning", "ccguard does not answer. ")
}

func isNotCalmWhileTheServerHangs(t *testing.T, b browser.Tab) {
	s := startSite(t, "")
	var frozen sync.RWMutex
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		frozen.RLock()
		defer frozen.RUnlock()
		s.Config.Handler.ServeHTTP(w, r)
	}))
	defer proxy.Close()
	b.Go(proxy.URL)
	b.Sees("#state", "Not guarded")
	func() {
		frozen.Lock()
		defer frozen.Unlock()
		b.Sees("#warning", "slow to answer")
		b.Sees("#state", "No answer")
	}()
	b.Sees("#state", "Not guarded")
}

func fitsAPhone(t *testing.T, b browser.Tab) {
	const markup, client = `<img src=x onerror=alert(1)><b>bold</b>`, "2001:db8:ffff:ffff::1"
	s := startSite(t, "")
	s.load("policy default { protect; rule " + strings.Repeat("w", 64) + " { sliding_log 2/1m; ban 1h { after 1 } } }")
	s.send("default", client, 5, "/"+strings.Repeat("w", 100), markup)
	b.Resize(browser.Phone)
	b.Go(s.URL)
	b.Sees("#top", markup)
	b.Enter("#lookup input", client)
	b.Sees("#lookup", "banned")
	expect(t, "0", b.Eval(`document.querySelectorAll("main img, main b").length`))
	expect(t, "TypeError", b.Eval(`(async () => document.body.innerHTML = "<b>")().catch(e => e.name)`))
	expect(t, "true", b.Eval(`document.documentElement.scrollWidth <= innerWidth`))
	const offenders = `[...document.querySelectorAll(%q)].filter(e => e.checkVisibility() && (%s)).map(e => e.innerText)`
	expect(t, "", b.Eval(fmt.Sprintf(offenders, "button, input, select", "Math.min(e.offsetWidth, e.offsetHeight) < 44")))
	expect(t, "", b.Eval(fmt.Sprintf(offenders, "td", "e.scrollWidth > e.clientWidth")))

	b.Click("#top td button")
	b.ClickAgain()
	b.Sees("#question", "Ban 2001:db8:ffff:ffff::/64 from every policy")
	expect(t, "1", len(s.engine.Bans()))
}

func asksForTheToken(t *testing.T, b browser.Tab) {
	b.Go(startSite(t, "s3crét").URL)
	b.Sees("#login", "token")
	b.Enter("#login input", "guess")
	b.Sees("#warning", "not the right one")
	b.Eval(`document.querySelector("#login input").value = "s3crét"`)
	b.Click("#login button")
	b.Sees("#refusals", "limit")

	b.Eval(`import("./orders.js").then(orders => (sessionStorage.clear(), sessionStorage.token = "old", orders.ban("192.0.2.1", "")))`)
	b.Enter("#login input", "s3crét")
	b.Sees("#refusals", "limit")
	expect(t, "false", b.Eval(`document.body.innerText.includes("not the right one")`))
}

func isClosedToOtherSites(t *testing.T, b browser.Tab) {
	s := startSite(t, "")
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "<p>another site") }))
	defer other.Close()
	b.Go(other.URL)
	b.Eval(fmt.Sprintf(`fetch("%s/ccguard/ban", {method: "POST", mode: "no-cors", body: '{"key":"192.0.2.1","duration":"1h"}'}).catch(() => {})`, s.URL))
	expect(t, "TypeError", b.Eval(fmt.Sprintf(`fetch("%s/ccguard/status").catch(e => e.name)`, s.URL)))
	if got := s.visit("192.0.2.1", 1); got != engine.Allow {
		t.Errorf("the other site's ban gave %v", got)
	}
	b.Go(strings.Replace(s.URL, "127.0.0.1", "rebound.test", 1) + "/ccguard/status")
	b.Sees("body", "answers only to localhost")
}
