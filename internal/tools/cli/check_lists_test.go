package cli

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
)

func TestCheckSizesListsAndDownloadsOnlyWhenAsked(t *testing.T) {
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		_, _ = io.WriteString(w, `{"hooks":["192.0.2.1","192.0.2.2"],"web":["192.0.2.3"]}`)
	}))
	defer server.Close()
	empty := filepath.Join(t.TempDir(), "empty.txt")
	if err := os.WriteFile(empty, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	hooks := server.URL + "/hunter2#hooks"
	rules := "trusted_proxies_file " + empty + "; policy p { deny_file " + hooks + "; skip { listed client_ip " + hooks + "; listed host keys.txt } }"

	out, warnings, _, err := runCheck(t, rules)
	if err != nil || requests.Load() != 0 || !strings.Contains(out, "#hooks was not downloaded") || !strings.Contains(out, "keys.txt has 1 entry.") ||
		!strings.Contains(warnings, "empty.txt is empty") || strings.Contains(out, "hunter2") {
		t.Errorf("%v after %d requests:\n%s%s", err, requests.Load(), out, warnings)
	}
	if out, _, _, err = runCheck(t, rules, "--download"); err != nil || !strings.Contains(out, "#hooks has 2 entries.") {
		t.Errorf("%v:\n%s", err, out)
	}
	if _, _, _, err = runCheck(t, strings.ReplaceAll(rules, "#hooks", "#hoks"), "--download"); err == nil || !strings.Contains(err.Error(), "#hoks") {
		t.Errorf("a member that is not there gave %v", err)
	}
}
