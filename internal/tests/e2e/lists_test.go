package e2e

import (
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ccguard/ccguard/internal/tests/testbed"
)

const listsRules = `trusted_proxies_file proxies.txt
policy default {
	allow_file allow.txt
	deny_file deny.txt
	rule revoked {
		match {
			listed header:X-Key keys.txt
		}
		action challenge
	}
}`

func TestListFilesAreFollowedWithoutAReload(t *testing.T) {
	// Each probe gets one verdict from the first lists and another from the second.
	probes := []struct {
		request       testbed.Request
		first, second string
	}{
		{testbed.Request{Client: "192.0.2.1"}, "denied", "allow"},
		{testbed.Request{Client: "198.51.100.1"}, "allow", "denied"},
		{testbed.Request{Client: "203.0.113.1"}, "denied", "allow"},
		{testbed.Request{Client: "203.0.113.2", Peer: "127.0.0.2"}, "allow", "denied"},
		{testbed.Request{Header: http.Header{"X-Key": {"hunter2"}}}, "allow", "challenge"},
	}
	first := map[string]string{"proxies.txt": "127.0.0.1", "allow.txt": "", "deny.txt": "192.0.2.0/24\n203.0.113.0/24", "keys.txt": "other"}
	second := map[string]string{
		"proxies.txt": "127.0.0.0/8", "allow.txt": "203.0.113.1", "keys.txt": "hunter2",
		"deny.txt": `{"prefixes":[{"ip_prefix":"198.51.100.0/24"},{"ip_prefix":"203.0.113.0/24"}]}`,
	}
	bad := map[string]string{"deny.txt": "192.0.2.0/24\n<html>", "keys.txt": "other\nhunter3\x00"}

	for _, kind := range []testbed.Kind{testbed.Caddy, testbed.EnvoyServe} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			d := testbed.StartDoor(t, kind, testbed.DoorOptions{Rules: listsRules, Files: first})
			replace := func(files map[string]string) {
				for name, text := range files {
					testbed.WriteFile(t, filepath.Join(d.Dir, name), text)
				}
			}
			for _, p := range probes {
				if got := d.Do(p.request).Verdict; got != p.first {
					t.Fatalf("at first %+v is %s, want %s", p.request, got, p.first)
				}
			}

			replace(second)
			for _, p := range probes {
				testbed.Eventually(t, "the new lists", func() bool { return d.Do(p.request).Verdict == p.second })
			}

			replace(bad)
			d.Guard.WaitLog("deny.txt:2: ")
			d.Guard.WaitLog("keys.txt:2: ")
			for _, p := range probes {
				if got := d.Do(p.request).Verdict; got != p.second {
					t.Errorf("after bad lists %+v is %s, want %s", p.request, got, p.second)
				}
			}
			if strings.Contains(d.Guard.Log(), "hunter") {
				t.Error("a listed value is in the log")
			}
		})
	}
}

func TestListsAreDownloadedRefreshedAndKeptForAStartWithoutNetwork(t *testing.T) {
	t.Parallel()
	for _, kind := range []testbed.Kind{testbed.Caddy, testbed.EnvoyServe} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			published := t.TempDir()
			for name, text := range map[string]string{"proxies": "127.0.0.1", "meta": `{"bad":["192.0.2.1"],"good":["192.0.2.2"]}`, "keys": "k1"} {
				testbed.WriteFile(t, filepath.Join(published, name), text)
			}
			var requests atomic.Int32
			publisher := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				requests.Add(1)
				r.Header.Del("If-Modified-Since") // the files change within a second
				http.FileServer(http.Dir(published)).ServeHTTP(w, r)
			}))
			defer publisher.Close()
			rules := strings.NewReplacer("proxies.txt", publisher.URL+"/proxies", "allow_file allow.txt", "",
				"deny.txt", publisher.URL+"/meta?key=hunter2#bad", "keys.txt", publisher.URL+"/keys").Replace(listsRules)
			clock := testbed.NewClock(t)
			d := testbed.StartDoor(t, kind, testbed.DoorOptions{Rules: rules, Clock: clock})
			verdicts := func() string {
				return d.Do(testbed.Request{Client: "192.0.2.1"}).Verdict + " " + d.Do(testbed.Request{Client: "192.0.2.2"}).Verdict + " " +
					d.Do(testbed.Request{Header: http.Header{"X-Key": {"k1"}}}).Verdict
			}
			testbed.Eventually(t, "the lists", func() bool { return verdicts() == "denied allow challenge" })
			if err := d.Reload(rules + "\nmemory 99MiB"); err != nil || verdicts() != "denied allow challenge" || requests.Load() != 3 {
				t.Fatalf("after a reload: %v, %s, %d downloads", err, verdicts(), requests.Load())
			}

			testbed.WriteFile(t, filepath.Join(published, "meta"), `{"bad":["192.0.2.2"]}`)
			clock.Advance(5 * time.Hour)
			testbed.Eventually(t, "the refresh", func() bool { return strings.Count(d.Guard.Log(), "list downloaded") == 6 })

			publisher.Close()
			clock.Advance(5 * time.Hour)
			d.Guard.Kill()
			d.Restart()
			if got := verdicts(); got != "allow denied challenge" {
				t.Errorf("from the stored copies: %s", got)
			}
			if d.Guard.WaitLog("list not downloaded"); strings.Contains(d.Guard.Log(), "hunter2") {
				t.Error("the URL's key is in the log")
			}
		})
	}
}
