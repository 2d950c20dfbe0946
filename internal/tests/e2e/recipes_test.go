package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/ccguard/ccguard/internal/tests/testbed"
)

func recipeStart(t *testing.T, kind testbed.Kind, name string, files map[string]string) (*testbed.Door, *testbed.Clock) {
	t.Helper()
	rules, clock := testbed.Example(t, "recipes/"+name), testbed.NewClock(t)
	return testbed.StartDoor(t, kind, testbed.DoorOptions{Rules: rules, Files: files, Clock: clock}), clock
}

// recipeAdmits sends requests until one is refused, and checks how many came before it, and why.
func recipeAdmits(t *testing.T, d *testbed.Door, want int, verdict, rule string, nth func(i int) testbed.Request) {
	t.Helper()
	for i := range want + 1 {
		r := d.Do(nth(i))
		if i < want && r.Verdict != "allow" || i == want && (r.Verdict != verdict || r.Rule != rule) {
			t.Fatalf("request %d got %s from rule %q; want %d admitted, then %s from %q", i+1, r.Verdict, r.Rule, want, verdict, rule)
		}
	}
}

// recipeServes checks that no request of so many is refused.
func recipeServes(t *testing.T, d *testbed.Door, count int, nth func(i int) testbed.Request) {
	t.Helper()
	for i := range count {
		if r := d.Do(nth(i)); r.Status == http.StatusTooManyRequests {
			t.Fatalf("request %d got %s from rule %q: %+v", i+1, r.Verdict, r.Rule, nth(i))
		}
	}
}

func TestRecipeWordPress(t *testing.T) {
	t.Parallel()
	d, _ := recipeStart(t, testbed.Caddy, "wordpress.conf", map[string]string{"cloudflare.txt": "127.0.0.1/32"})
	from := func(client, method, path string, status int) testbed.Request {
		return testbed.Request{Method: method, Path: path, Header: http.Header{"CF-Connecting-IP": {client}, testbed.StatusHeader: {fmt.Sprint(status)}}}
	}
	const office = "192.0.2.1"
	recipeServes(t, d, 40, func(int) testbed.Request { return from(office, "POST", "/wp-login.php", 302) })
	recipeServes(t, d, 40, func(i int) testbed.Request { return from(office, "GET", fmt.Sprintf("/%d.jpeg", i), 404) })
	recipeAdmits(t, d, 30, "reject", "login", func(int) testbed.Request { return from(office, "POST", "/wp-login.php", 200) })
	recipeAdmits(t, d, 30, "challenge", "scanning", func(i int) testbed.Request { return from(office, "GET", fmt.Sprintf("/%d.php", i), 404) })
	recipeServes(t, d, 1, func(int) testbed.Request { return from(office, "GET", "/", 200) })

	recipeAdmits(t, d, 100, "reject", "xmlrpc", func(int) testbed.Request { return from("192.0.2.2", "POST", "//xmlrpc.php", 200) })
	script := from("192.0.2.3", "POST", "/xmlrpc.php", 200)
	script.Header.Set("User-Agent", "Mozilla/5.0 (Windows NT 10.0)")
	recipeServes(t, d, 40, func(int) testbed.Request { return script })
}

func TestRecipeWordPressWithoutCloudflare(t *testing.T) {
	t.Parallel()
	_, policy, _ := strings.Cut(testbed.Example(t, "recipes/wordpress.conf"), "\npolicy ")
	if !strings.HasSuffix(testbed.Example(t, "recipes/wordpress-direct.conf"), "\npolicy "+policy) {
		t.Error("the two WordPress recipes have different policies")
	}
	d, _ := recipeStart(t, testbed.Caddy, "wordpress-direct.conf", nil)
	recipeAdmits(t, d, 30, "reject", "login", func(i int) testbed.Request {
		return testbed.Request{Method: "POST", Path: "/wp-login.php", Header: http.Header{"CF-Connecting-IP": {fmt.Sprint("192.0.2.", i)}}}
	})
}

func TestRecipeCgit(t *testing.T) {
	t.Parallel()
	d, _ := recipeStart(t, testbed.Caddy, "cgit.conf", nil)
	diff := func(i int) testbed.Request {
		return testbed.Request{Client: fmt.Sprint("192.0.2.", i), Path: fmt.Sprint("/project/diff/?id=", i)}
	}
	recipeServes(t, d, 110, diff)
	if r := d.Ask(testbed.Request{Method: "POST", Path: "/ccguard/attack", Header: http.Header{"Content-Type": {"application/json"}}, Body: `{"mode":"on"}`}); r.Status != http.StatusOK {
		t.Fatalf("attack on: %+v", r)
	}
	recipeAdmits(t, d, 0, "challenge", "walker", func(int) testbed.Request { return diff(111) })
	recipeServes(t, d, 1, func(int) testbed.Request { return testbed.Request{Client: "198.51.100.1", Path: "/project/log/"} })
	paths := []string{"/project/", "/project/info/refs", "/project/plain/log/a.c", "/project/snapshot/project-1.tar.gz", "/project/patch/?id=1"}
	recipeServes(t, d, len(paths), func(i int) testbed.Request { return testbed.Request{Client: "192.0.2.1", Path: paths[i]} })
}

func TestRecipeAPI(t *testing.T) {
	t.Parallel()
	d, clock := recipeStart(t, testbed.EnvoyServe, "api.conf", map[string]string{"paid-keys.txt": "paid-1\n", "free-keys.txt": "free-1\nfree-2\n"})
	with := func(key string) testbed.Request {
		return testbed.Request{Client: "192.0.2.1", Header: http.Header{"X-Api-Key": {key}}}
	}
	twice := with("free-1")
	twice.Header.Add("X-Api-Key", "anything")
	recipeAdmits(t, d, 0, "denied", "repeated", func(int) testbed.Request { return twice })
	// A paying client in a browser asks leave before each call.
	preflight := testbed.Request{Method: "OPTIONS", Client: "192.0.2.1", Header: http.Header{"Origin": {"https://app.test"}, "Access-Control-Request-Method": {"GET"}}}
	recipeAdmits(t, d, 200, "reject", "paid", func(int) testbed.Request {
		recipeServes(t, d, 1, func(int) testbed.Request { return preflight })
		return with("paid-1")
	})
	recipeAdmits(t, d, 60, "reject", "free", func(int) testbed.Request { return with("free-1") })
	recipeAdmits(t, d, 60, "reject", "unknown", func(int) testbed.Request { return with("revoked") })
	if got := d.Do(with("free-2")).Header.Get("RateLimit"); !strings.HasPrefix(got, `"free";r=59;`) {
		t.Errorf("another free key got RateLimit %q", got)
	}
	script := with("free-1")
	script.Header.Set("Origin", "https://app.test")
	if r := d.Do(script); r.Status != http.StatusTooManyRequests || r.Header.Get("Access-Control-Allow-Origin") == "" {
		t.Errorf("a script cannot read its refusal: %+v", r)
	}
	clock.Advance(2 * time.Minute)
	recipeAdmits(t, d, 19, "reject", "guessing", func(i int) testbed.Request { return with(fmt.Sprint("guess-", i)) })

	// The key has made one call today, so a fiftieth export does not fit, and cheaper calls do.
	export := with("free-2")
	export.Path = "/export/all"
	recipeAdmits(t, d, 49, "reject", "free_plan", func(int) testbed.Request { return export })
	if got := d.Do(with("free-2")).Header.Get("RateLimit"); !strings.Contains(got, `"free_plan";r=18;t=86280, "parallel";r=`) {
		t.Errorf("after its exports the key got RateLimit %q", got)
	}
}

func TestRecipeForge(t *testing.T) {
	t.Parallel()
	d, _ := recipeStart(t, testbed.Caddy, "forge.conf", map[string]string{"crawlers.json": `{"prefixes":[{"ipv4Prefix":"192.0.2.240/28"}]}`})
	commit := func(i int) testbed.Request {
		return testbed.Request{Client: fmt.Sprint("192.0.2.", i), Path: fmt.Sprint("/org/repo/commit/", i)}
	}
	recipeServes(t, d, 110, commit)
	if r := d.Ask(testbed.Request{Method: "POST", Path: "/ccguard/attack", Header: http.Header{"Content-Type": {"application/json"}}, Body: `{"mode":"on"}`}); r.Status != http.StatusOK {
		t.Fatalf("attack on: %+v", r)
	}
	recipeAdmits(t, d, 0, "challenge", "walker", func(int) testbed.Request { return commit(111) })
	recipeServes(t, d, 1, func(int) testbed.Request { return commit(241) }) // a listed crawler
	paths := []string{"/org/repo.git/info/refs", "/api/v1/repos/o/r/commits/main/status", "/o/r/raw/commit/1/a.txt", "/archive/repo/issues", "/o/r/archive/v1.zip"}
	recipeServes(t, d, len(paths), func(i int) testbed.Request { return testbed.Request{Client: "192.0.2.1", Path: paths[i]} })

	failing := func(method, path string, status int, password string) testbed.Request {
		return testbed.Request{Method: method, Path: path, Header: http.Header{"Authorization": {password}, testbed.StatusHeader: {fmt.Sprint(status)}}, Client: "198.51.100.1"}
	}
	recipeAdmits(t, d, 30, "reject", "login", func(int) testbed.Request { return failing("POST", "/user/login", 200, "") })
	recipeAdmits(t, d, 30, "reject", "basic_auth", func(i int) testbed.Request { return failing("GET", paths[0], 401, fmt.Sprint("Basic ", i)) })
}
