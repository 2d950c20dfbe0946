package cli

import (
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"

	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/language/rulefile"
	"github.com/ccguard/ccguard/internal/node/admin"
	"github.com/ccguard/ccguard/internal/node/metrics"
	"github.com/ccguard/ccguard/internal/requests/request"
)

// floodedProcess has banned a client whose text tries to drive the terminal. Its token is "s3cret".
func floodedProcess(t *testing.T) Host {
	e := engine.New(engine.Options{Now: func() time.Time { return time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC) }})
	cfg, err := rulefile.Parse("rules.conf", []byte("policy default {\nrule login {\nsliding_log 2/1m\nban 10m {\nafter 1\n}\n}\nrule pair {\nkey header:X-Team query:user\nsliding_log 9/1m\n}\nprotect\n}"))
	if err != nil {
		t.Fatal(err)
	}
	g, err := e.Stage(cfg)
	if err != nil {
		t.Fatal(err)
	}
	g.Commit()
	for range 5 {
		g.Default().Decide(&request.Request{
			Peer: netip.MustParseAddr("192.0.2.1"), Target: "/%0D%1B[2J", Headers: http.Header{"User-Agent": {"a\t\u009b\u202e"}},
		}, &engine.Decision{Place: new(engine.Place)})
	}
	backend := admin.Backend{Engine: e, History: metrics.NewHistory(e), Health: func() metrics.Health { return metrics.Health{} }, Save: func() error { return nil }}
	server := httptest.NewServer(admin.NewSite(backend, func() string { return "s3cret" }))
	t.Cleanup(server.Close)
	return Host{Admin: server.Listener.Addr().String()}
}

// steer returns a command's output with single spaces, or its error.
func steer(h Host, line string) string {
	var out strings.Builder
	root := &cobra.Command{Use: "ccguard", SilenceErrors: true, SilenceUsage: true}
	root.AddCommand(adminCommands(h)...)
	root.SetOut(&out)
	root.SetErr(&out)
	root.SetIn(strings.NewReader(""))
	root.SetArgs(strings.Fields(line))
	if err := root.Execute(); err != nil {
		return "error: " + err.Error()
	}
	return strings.Join(strings.Fields(out.String()), " ")
}

func TestAdminCommandsInTurn(t *testing.T) {
	h := floodedProcess(t)
	t.Setenv(tokenVariable, "")
	if got := steer(h, "status"); !strings.Contains(got, "set CCGUARD_TOKEN") {
		t.Errorf("without the token: %s", got)
	}
	t.Setenv(tokenVariable, "s3cret\n")
	for _, step := range [][2]string{
		{"status", "others: 0% served, of 3 in the last minute (3 refused) 2 admitted and 3 refused"},
		{"status", "login sliding_log 2/1m 3 pair sliding_log 9/1m 0 protect: it limits nothing at present"},
		{"status", "2 in flight, 0 waiting RANK ADMITTED HELD SHED CHALLENGED"},
		{"status", "stranger 2 0 0 0"},
		{"why 192.0.2.9", "protect a stranger"},
		{"top", `192.0.2.1 5 100% - default /\r\x1b[2J a\t\u009b\u202e`},
		{"top --json", `"user_agent": "a\\t\\u009b\\u202e"`},
		{"top --by network", "NETWORK REFUSALS SHARE NOTE POLICY 192.0.2.0/24 3 100%"},
		{"top --by asn", "asn and country need geo_db"},
		{"top --by colour", "error: requests are not ranked by"},
		{"top --limit 0", "error: limit cannot be"},
		{"why 192.0.2.1", "192.0.2.1 is banned by rule login from policy default for 10m, until 2030-01-01T00:10:00Z."},
		{"ban 192.0.2.0/24", "error: usage: ccguard ban ADDRESS|CIDR DURATION"},
		{"ban 192.0.2.0/24 90s", "192.0.2.0/24 is banned manually from every policy for 1m30s"},
		{"bans", "192.0.2.0/24 (all) (manual) 1m30s 0 - 192.0.2.1 default login 10m 0 192.0.2.1"},
		{"bans --limit 1", "and 1 more"},
		{"unban 192.0.2.1", "Lifted 1 ban of 192.0.2.1, and cleared its counts and strikes. Still in force: 192.0.2.0/24"},
		{"ban 192.0.2.0/24 1m", "This shortens that ban. 192.0.2.0/24 is banned manually"},
		{"unban 192.0.2.0/24 --json", `"lifted": 1, "bans": [ { "key": "192.0.2.0/24"`},
		{"ban 203.0.113.9/2 1h", "warning: This bans all of 192.0.0.0/2: 1,073,741,824 addresses. 192.0.0.0/2 is banned"},
		{"unban 128.0.0.0/1", "Lifted 1 ban of 128.0.0.0/1, and cleared its counts and strikes. KEY POLICY RULE ENDS IN REPEAT CLIENT 192.0.0.0/2"},
		{"bans", "Nobody is banned."},
		{"why 192.0.2.9", "192.0.2.9 is not refused for its address note: rule pair may be refusing"},
		{"ban --rule pair --key red,blue ann 1h", "is banned manually from every policy for 1h"},
		{"why --rule pair --key red,blue --key ann", "is banned pair 9 left of 9/1m"},
		{"why --rule pair --key ann red,blue", "is clear note: nothing is counted for this value"},
		{"why --rule pair --key red ann --key bob", "error: usage: ccguard why --rule NAME --key VALUE..."},
		{"why --key ann", "error: --key needs --rule"},
		{"why --rule pair --key - ann", "error: standard input has no line"},
		{"unban --rule pair --key red,blue ann", "Lifted 1 ban of key:"},
		{"attack on", "UNDER ATTACK (forced on"},
		{"attack auto --policy other", `error: no such policy: "other"; loaded: "default"`},
	} {
		if got := steer(h, step[0]); !strings.Contains(got, step[1]) {
			t.Errorf("%s:\n got %s\nwant %s", step[0], got, step[1])
		}
	}
}
