package cli

import (
	"bytes"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/ccguard/ccguard/internal/language/rulefile"
)

func replayLog(seconds ...string) (log string) {
	for _, s := range seconds {
		log += `192.0.2.1 - - [01/Oct/2025:13:31:` + s + ` +0000] "GET /a?b HTTP/1.1" 200 1 "-" "curl/8"` + "\n"
	}
	return log
}

// inReplayFolder runs a command among some logs and rules.
func inReplayFolder(t *testing.T, stdin, args string) (out, complaints string, err error) {
	t.Helper()
	t.Chdir(t.TempDir())
	for name, text := range map[string]string{
		"one.conf":     "policy default {\nrule r {\nsliding_log 1/1m\n}\n}\n",
		"two.conf":     "policy default {\nrule r {\nsliding_log 2/1m\n}\n}\n",
		"access.log":   replayLog("20", "10") + "junk",
		"index.html":   "<!doctype html>\n<title>Home</title>",
		"access.log.1": replayLog("00"),
	} {
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	var stdout, stderr bytes.Buffer
	root := &cobra.Command{SilenceUsage: true, SilenceErrors: true}
	root.AddCommand(Commands(Host{LoadConfig: rulefile.Load})...)
	root.SetArgs(strings.Fields(args))
	root.SetIn(strings.NewReader(stdin))
	root.SetOut(&stdout)
	root.SetErr(&stderr)
	err = root.Execute()
	return stdout.String(), stderr.String(), err
}

func TestReplayNumbersLinesThroughAllLogs(t *testing.T) {
	out, complaints, err := inReplayFolder(t, replayLog("05"), "replay --config one.conf --decisions access.log access.log.1 -")
	if want := "4\tallow\t-\t0\n5\treject\tr\t55\n2\treject\tr\t50\n1\treject\tr\t40\n"; out != want || err != nil {
		t.Errorf("got %q, %v; want %q", out, err, want)
	}
	if !strings.Contains(complaints, "access.log line 3: not in a known format") {
		t.Errorf("complaints: %q", complaints)
	}
}

func TestReplayJSONIsStable(t *testing.T) {
	out, _, err := inReplayFolder(t, replayLog("00", "01"), "replay --config one.conf --compare two.conf --json")
	const client = `{"client":"192.0.2.1","requests":2,"refused":1,"shadowed":0,"refused_by_other":0,"differing":1,
		"first":"2025-10-01T13:31:01Z","last":"2025-10-01T13:31:01Z","rules":["r"],"asked_for":[{"text":"GET /a","count":1}],"user_agent":"curl/8"}`
	const golden = `{"log":{"files":["standard input"],"formats":["combined"],"requests":2,"other_lines":0,"unreadable_lines":0,"first_unreadable":[],
		"late_lines":0,"from":"2025-10-01T13:31:00Z","to":"2025-10-01T13:31:01Z","clients":1,"exact":true},
		"config":"one.conf","policy":"default","verdicts":{"allow":1,"delay":0,"reject":1,"challenge":0,"banned":0,"denied":0},
		"refused":1,"shadowed":0,"attacks":0,"rules":[{"name":"r","limit":"sliding_log 1/1m","terms":"key client_ip, reject","refused":1,"delayed":0,"shadowed":0,"bans":0}],"gaps":[],
		"clients":[` + client + `],
		"paths":[{"text":"/a","requests":2,"refused":1,"shadowed":0}],"agents":[{"text":"curl/8","requests":2,"refused":1,"shadowed":0}],
		"timeline":{"start":"2025-10-01T13:31:00Z","step_seconds":1,"steps":[
			{"requests":1,"refused":0,"shadowed":0,"refused_by_other":0},{"requests":1,"refused":1,"shadowed":0,"refused_by_other":0}]},
		"compare":{"config":"two.conf","policy":"default","verdicts":{"allow":2,"delay":0,"reject":0,"challenge":0,"banned":0,"denied":0},
			"refused":0,"shadowed":0,"attacks":0,"rules":[{"name":"r","limit":"sliding_log 2/1m","terms":"key client_ip, reject","refused":0,"delayed":0,"shadowed":0,"bans":0}],"gaps":[],
			"refused_by_both":0,"refused_only_by_first":1,"refused_only_by_other":0,"clients":[` + client + `]}}`
	var got, want bytes.Buffer
	if err != nil || json.Compact(&got, []byte(out)) != nil || json.Compact(&want, []byte(golden)) != nil || got.String() != want.String() {
		t.Errorf("error %v\n got %s\nwant %s", err, &got, &want)
	}
}

func TestReplayWritesSummaryAndPage(t *testing.T) {
	out, _, err := inReplayFolder(t, "", "replay --config one.conf --html report.html access.log")
	page, _ := os.ReadFile("report.html")
	if err != nil || !strings.Contains(out, "1 refused (50.0%)") || !strings.Contains(out, `"GET /a" ×1`) || !bytes.Contains(page, []byte("192.0.2.1")) {
		t.Errorf("error %v, summary %s, page %s", err, out, page)
	}
	own, _ := filepath.Abs("report.html")
	if _, _, err := inReplayFolder(t, "", "replay --config two.conf --html "+own+" access.log"); err != nil {
		t.Errorf("over its own report: %v", err)
	}
}

func TestReplayDownloadsListsOnlyWhenAsked(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("192.0.2.1")) }))
	defer server.Close()
	rules := filepath.Join(t.TempDir(), "rules.conf")
	if err := os.WriteFile(rules, []byte("policy default {\ndeny_file "+server.URL+"\n}"), 0o600); err != nil {
		t.Fatal(err)
	}
	for flag, want := range map[string]string{"": "is taken as empty; --download", "--download": "1 denied"} {
		if out, _, err := inReplayFolder(t, replayLog("00"), "replay --config "+rules+" "+flag); err != nil || !strings.Contains(out, want) {
			t.Errorf("%q: %v\n%s", flag, err, out)
		}
	}
}

func TestReplayAndSuggestRefuseBadArguments(t *testing.T) {
	for args, want := range map[string]string{
		"replay access.log":                                       `"config" not set`,
		"replay --config one.conf missing.log":                    "missing.log: no such file",
		"replay --config one.conf .":                              "is a directory",
		"replay --config one.conf two.conf":                       "two.conf: no line is a readable request",
		"replay --config one.conf access.log access.log":          "given twice",
		"replay --config one.conf --json --decisions access.log":  "none of the others",
		"replay --config one.conf --decisions - access.log":       "only the last may be a pipe",
		"replay --config one.conf --html access.log access.log.1": "is not a page",
		"replay --config one.conf --html index.html access.log":   "is not a page that replay wrote",
		"suggest --trusted-proxies nonsense access.log":           "--trusted-proxies",
		"suggest": "no request in the input",
	} {
		out, _, err := inReplayFolder(t, "", args)
		if log, _ := os.ReadFile("access.log"); err == nil || !strings.Contains(err.Error(), want) || out != "" || !bytes.HasSuffix(log, []byte("junk")) {
			t.Errorf("%s: error %v, output %q", args, err, out)
		}
	}
}
