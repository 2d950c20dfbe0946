package e2e

import (
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/ccguard/ccguard/internal/tests/testbed"
)

func TestRecipesLoadWithTheirDownloadsSwitchedOn(t *testing.T) {
	t.Parallel()
	publisher := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `{"prefixes":[{"ipv4Prefix":"192.0.2.0/28"},{"ipv6Prefix":"2001:db8::/64"}]}`)
	}))
	defer publisher.Close()
	switchedOff := regexp.MustCompile(`(?m)^(\t*)# (import )`)
	for name, downloads := range map[string]int{"wordpress.conf": 5, "forge.conf": 4} {
		dir := t.TempDir()
		for _, file := range []string{name, "crawlers.inc"} {
			text := switchedOff.ReplaceAllString(testbed.Example(t, "recipes/"+file), "$1$2")
			text = strings.ReplaceAll(text, "cloudflare.txt", "https://www.cloudflare.com/ips-v4")
			testbed.WriteFile(t, filepath.Join(dir, file), strings.ReplaceAll(text, "https://", publisher.URL+"/"))
		}
		testbed.WriteFile(t, filepath.Join(dir, "crawlers.json"), "192.0.2.1")
		if out := replayRun(t, "ccguard", "", "check", "--download", "--config", filepath.Join(dir, name)); strings.Count(out, "has 2 entries") != downloads {
			t.Errorf("%s: want %d downloaded lists in\n%s", name, downloads, out)
		}
	}
}
