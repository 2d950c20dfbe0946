package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ccguard/ccguard/internal/tests/testbed"
)

// recipeStart runs a recipe, which the manual must show as it is.
func recipeStart(t *testing.T, kind testbed.Kind, name string, files map[string]string) (*testbed.Door, *testbed.Clock) {
	t.Helper()
	rules, clock := testbed.Example(t, "recipes/"+name), testbed.NewClock(t)
	manual, err := os.ReadFile(filepath.Join(testbed.Root(t), "docs", "recipes.md"))
	if err != nil || !strings.Contains(string(manual), "```caddyfile\n"+rules+"```") {
		t.Errorf("docs/recipes.md does not show %s as it is (%v)", name, err)
	}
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

func TestRecipeWordPress(t *testing.T) {
	t.Parallel()
	d, _ := recipeStart(t, testbed.Caddy, "wordpress.conf", map[string]string{"cloudflare.txt": "127.0.0.1/32"})
	from := func(client, method, path string, status int) testbed.Request {
		return testbed.Request{Method: method, Path: path, Header: http.Header{"CF-Connecting-IP": {client}, testbed.StatusHeader: {fmt.Sprint(status)}}}
	}
	recipeAdmits(t, d, 5, "reject", "login", func(int) testbed.Request { return from("192.0.2.1", "POST", "//xmlrpc.php", 200) })
	recipeAdmits(t, d, 10, "reject", "scanner", func(i int) testbed.Request { return from("192.0.2.2", "GET", fmt.Sprintf("/%d.php", i), 404) })
	recipeAdmits(t, d, 10, "challenge", "search", func(i int) testbed.Request { return from(fmt.Sprint("198.51.100.", i), "GET", "/?s=a", 200) })
	recipeAdmits(t, d, 500, "reject", "client", func(i int) testbed.Request { return from("192.0.2.3", "GET", fmt.Sprintf("/%d.css", i), 200) })
}

func TestRecipeAPI(t *testing.T) {
	t.Parallel()
	d, _ := recipeStart(t, testbed.EnvoyServe, "api.conf", map[string]string{"paid-keys.txt": "paid-1\n", "free-keys.txt": "free-1\nfree-2\n"})
	with := func(key string) testbed.Request {
		return testbed.Request{Client: "192.0.2.1", Header: http.Header{"X-Api-Key": {key}}}
	}
	recipeAdmits(t, d, 200, "reject", "paid", func(int) testbed.Request { return with("paid-1") })
	recipeAdmits(t, d, 60, "reject", "free", func(int) testbed.Request { return with("free-1") })
	recipeAdmits(t, d, 10, "reject", "unknown", func(i int) testbed.Request { return with(fmt.Sprint("guess-", i)) })
	if got := d.Do(with("free-2")).Header.Get("RateLimit"); !strings.HasPrefix(got, `"free";r=59;`) {
		t.Errorf("another free key got RateLimit %q", got)
	}
}

func TestRecipeForge(t *testing.T) {
	t.Parallel()
	d, clock := recipeStart(t, testbed.Caddy, "forge.conf", nil)
	commit := func(client string, i int) testbed.Request {
		return testbed.Request{Client: client, Path: fmt.Sprint("/org/repo/commit/", i)}
	}
	recipeAdmits(t, d, 5, "challenge", "history", func(i int) testbed.Request { return commit(fmt.Sprintf("10.0.%d.1", i), i) })
	if r := d.Do(testbed.Request{Client: "10.0.0.1", Path: "/org/repo.git/info/refs?service=git-upload-pack"}); r.Status != http.StatusOK {
		t.Errorf("a clone during the crawl got %d", r.Status)
	}
	clock.Advance(time.Minute)
	recipeAdmits(t, d, 100, "challenge", "walker", func(i int) testbed.Request {
		clock.Advance(time.Second)
		return commit(fmt.Sprint("192.0.2.", i), i)
	})
}
