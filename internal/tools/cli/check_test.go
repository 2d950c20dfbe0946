package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ccguard/ccguard/internal/language/rulefile"
)

// runCheck checks rules in which ";" ends a line. It returns what was printed, and the folder of the file.
func runCheck(t *testing.T, rules string, flags ...string) (stdout, stderr, dir string, err error) {
	t.Helper()
	dir = t.TempDir()
	text := strings.NewReplacer("; ", "\n", "{ ", "{\n", " }", "\n}").Replace(rules)
	for name, content := range map[string]string{"rules.conf": text, "keys.txt": "k1\n", "bad.txt": "192.0.2.1\nnonsense\n"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	var out, errOut strings.Builder
	cmd := checkCommand(Host{LoadConfig: rulefile.Load, Standalone: true})
	cmd.SetArgs(append(flags, "--config", filepath.Join(dir, "rules.conf")))
	cmd.SetOut(&out)
	cmd.SetErr(&errOut)
	err = cmd.Execute()
	return out.String(), errOut.String(), dir, err
}

func TestCheckExplainsRulesWithoutSecretsOrSideEffects(t *testing.T) {
	out, warnings, dir, err := runCheck(t, `state_dir state; secret hunter2hunter2hunter2; redis redis://:hunter2@127.0.0.1:1; admin :1 { token hunter2 }
policy default { deny 192.0.2.0/24
rule login { match { method POST; not path /a /b }; token_bucket 5/1m { burst 2 }; ban 10m }
rule bots { match { header User-Agent *Bot* }; action deny }
rule wide { prefix 24 48; sketch 100/1m } }`)
	if err != nil || warnings != "" {
		t.Fatal(err, warnings)
	}
	for _, want := range []string{
		"Answers 403 to every such request.",
		"Answers 403 to 192.0.2.0/24.",
		"Applies when the method is POST and not (the path is /a or /b).",
		"Each address (IPv6: /64) gets 2 at once, refilled at 5 every 1m.",
		"Strike 5 bans from the whole policy for 10m.",
		" bytes per client",
		"Each network (IPv4: /24, IPv6: /48) gets 100 in 1m",
		"It stays per node: Redis does not share a sketch rule.\n    Memory: 1MiB for any number of clients.",
	} {
		if !strings.Contains(out, want) {
			t.Errorf("%q is missing from:\n%s", want, out)
		}
	}
	if _, err := os.Stat(filepath.Join(dir, "state")); err == nil || strings.Contains(out, "hunter2") || strings.Count(out, "per node") != 1 {
		t.Errorf("check made state_dir, showed a secret, or called a shared rule local:\n%s", out)
	}
}

func TestCheckExplainsProtect(t *testing.T) {
	out, warnings, _, err := runCheck(t, "policy p { protect { session cookie:sid; reserve 10% { path /hooks/* }; max_concurrency 64; queue 2s } }")
	if err != nil || warnings != "" || strings.Contains(out, "no rules") {
		t.Fatal(err, warnings, out)
	}
	for _, want := range []string{
		"A challenge takes 18 bits", "under attack once protect turns requests away", "wait up to 2s", "its pass or its cookie:sid.",
		"10% of the origin is kept for when the path is /hooks/*.", "At most 64 requests",
	} {
		if !strings.Contains(out, want) {
			t.Errorf("%q is missing from:\n%s", want, out)
		}
	}
}

func TestCheckRefusesWhatServeWould(t *testing.T) {
	for rules, want := range map[string]string{
		"policy p { deny_file bad.txt }":                     "bad.txt:2",
		"policy p { deny_file missing.txt }":                 "missing.txt",
		"secret {env.CCGUARD_UNSET}; policy p { shadow }":    `rules.conf:1: secret: the environment variable "CCGUARD_UNSET"`,
		"redis http://:hunter2@db; policy p { shadow }":      "rules.conf:1",
		"policy a { shadow }; policy b { shadow }":           "name one `default`",
		"memory 1MiB; policy p { rule r { sketch 100/1m } }": "rules.conf:3",
		"": "no policy",
	} {
		if _, _, _, err := runCheck(t, rules); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v; want %q", rules, err, want)
		}
	}
}

func TestCheckWarns(t *testing.T) {
	const token, chosen = "rule token { key header:X-Key; sliding_log 5/s }; ", "the client chooses header:X-Key"
	for lines, want := range map[string]string{
		token + "rule address { sliding_log 9/s }":                                             "",
		token + "rule address { sliding_log 9/s; shadow }":                                     chosen,
		token + "rule address { match { path /a }; sliding_log 9/s }":                          chosen,
		token + "rule site { key global; sliding_log 9/s }":                                    chosen,
		"rule r { key client_ip header:X-Key; sliding_log 5/s }":                               chosen,
		"rule r { match { listed header:X-Key keys.txt }; key header:X-Key; sliding_log 5/s }": "",
		"rule r { sliding_log 5/s; action challenge; ban 1m }":                                 "never bans",
		"rule r { sliding_log 5/s; when under_attack }":                                        "only `attack on`",
		"rule r { match { path /a, /b }; sliding_log 5/s }":                                    "part of the path",
		"rule r { match { not path /a,/b }; sliding_log 5/s }":                                 "is one path",
		"rule r { match { path /login }; sliding_log 5/s }":                                    "write /login*",
		"rule r { match { path /login/ }; sliding_log 5/s }":                                   "write /login*",
		"skip { not path /login }":                                                             "write /login*",
		"rule r { match { path / /login* /a /a/* }; sliding_log 5/s }":                         "",
		"skip { path /healthz }; rule r { match { not path /a }; sliding_log 5/s }":            "",
		"skip { path /index.php?action=login }":                                                "has no query",
		"rule r { key client_ip path; distinct 5/s path }":                                     "never refuses",
		"rule r { distinct 5/s path }":                                                         "",
		"challenge { difficulty 9 }; protect":                                                  "",
		"rule r { sliding_log 5/s; when under_attack }; protect":                               "",
		"rule r { sliding_log 5/s; when under_attack }; protect { shadow }":                    "only `attack on`",
		"protect { reserve 5% { path /a,/b } }":                                                "reserve: \"/a,/b\" is one path",
		"rule r { key ja4; action deny }":                                                      "add `ja4_header <name>`",
		"challenge { difficulty 9 }":                                                           "has no effect",
	} {
		_, got, _, err := runCheck(t, "policy p { "+lines+" }")
		if err != nil || !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("%s: got %q, %v; want %q", lines, got, err, want)
		}
	}
}

func TestCheckWarnsOfAShortSecretWithoutShowingIt(t *testing.T) {
	t.Setenv("CCGUARD_SHORT", "hunter2")
	t.Setenv("CCGUARD_LONG", "hunter2hunter2hu")
	for secret, want := range map[string]bool{"hunter2": true, "{env.CCGUARD_SHORT}": true, "{env.CCGUARD_LONG}": false} {
		_, got, _, err := runCheck(t, "secret "+secret+"; policy p { shadow }")
		if err != nil || strings.Contains(got, "rules.conf:1: secret is under 16") != want || strings.Contains(got, "hunter2") {
			t.Errorf("%s: got %q, %v", secret, got, err)
		}
	}
}

func TestCheckWarnsOfTrustingEveryone(t *testing.T) {
	for network, want := range map[string]bool{"0.0.0.0/0": true, "::/0": true, "private_ranges": false} {
		_, got, _, err := runCheck(t, "trusted_proxies "+network+"; policy p { shadow }")
		if err != nil || strings.Contains(got, "name its own address") != want {
			t.Errorf("%s: got %q, %v", network, got, err)
		}
	}
}

func TestCheckWarnsOfAHostThatTheClientChooses(t *testing.T) {
	for match, want := range map[string]bool{"": true, "match { host *.a.test };": true, "match { host a.test b.test };": false} {
		_, warnings, _, err := runCheck(t, "policy p { rule r { "+match+" key host; sliding_log 5/1m } }")
		if err != nil || strings.Contains(warnings, "serves any Host") != want {
			t.Errorf("%q: %v, %s", match, err, warnings)
		}
	}
}

func TestCheckExplainsCostsAndWarnsOfOneThatIsEasyToDodge(t *testing.T) {
	out, warnings, _, err := runCheck(t, "policy p { rule a { sliding_window 100/1m; cost 1 { path /ping }; cost 10 { path /export }; cost 2 } }")
	if err != nil || !strings.Contains(warnings, `rules.conf:7: policy p: rule a: cost: "/export" fits only`) || strings.Contains(warnings, "/ping") {
		t.Error(err, warnings)
	}
	const want = "A request counts as 1 when the path is /ping.\n    Any other counts as 10 when the path is /export.\n    Any other counts as 2.\n"
	if !strings.Contains(out, want) {
		t.Errorf("%q is missing from:\n%s", want, out)
	}
}

func TestCheckSaysWhereQuotasAndConcurrencyAreCounted(t *testing.T) {
	const policy = "policy p { rule a { concurrency 4 }; rule b { quota 9/month { timezone Asia/Tokyo } } }"
	for global, want := range map[string]string{
		"memory 8MiB":                               "gets at most 9 in each calendar month, in the time zone Asia/Tokyo.\n    Its counts are kept in state_dir",
		"redis redis://127.0.0.1:1":                 "Redis shares a concurrency rule only under `sync strict`",
		"redis redis://127.0.0.1:1 { sync strict }": "for up to 30s after its last report.\n    Memory: 44 bytes per client, up to 80 at the limit",
	} {
		if out, warnings, _, err := runCheck(t, global+"; "+policy); err != nil || warnings != "" || !strings.Contains(out, want) {
			t.Errorf("%q is missing from:\n%s%s%v", want, out, warnings, err)
		}
	}
}
