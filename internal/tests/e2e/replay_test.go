package e2e

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ccguard/ccguard/core"
	"github.com/ccguard/ccguard/internal/language/rulefile"
	"github.com/ccguard/ccguard/internal/tests/testbed"
	"github.com/ccguard/ccguard/internal/tests/testbed/scenario"
	"github.com/ccguard/ccguard/internal/tools/accesslog"
	"github.com/ccguard/ccguard/internal/tools/replay"
)

// replayRun runs `ccguard args…`, or `caddy ccguard args…`, with a log on standard input.
func replayRun(t *testing.T, program, log string, args ...string) string {
	t.Helper()
	if program == "caddy" {
		args = append([]string{"ccguard"}, args...)
	}
	var complaints bytes.Buffer
	cmd := exec.CommandContext(t.Context(), testbed.Program(t, program), args...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(log), &complaints
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s %s: %v\n%s", program, args, err, &complaints)
	}
	return string(out)
}

// replayDecisions returns what `ccguard replay` makes of each request, in the order of the log's lines.
func replayDecisions(t *testing.T, program, log string, args ...string) (decisions []testbed.Response) {
	t.Helper()
	byLine := map[int]testbed.Response{}
	for text := range strings.Lines(replayRun(t, program, log, append([]string{"replay", "--decisions"}, args...)...)) {
		var line int
		var r testbed.Response
		if _, err := fmt.Sscanf(text, "%d\t%s\t%s\t%d\n", &line, &r.Verdict, &r.Rule, &r.RetryAfter); err != nil {
			t.Fatalf("%q: %v", text, err)
		}
		r.Rule = strings.TrimPrefix(r.Rule, "-")
		byLine[line] = r
	}
	for _, line := range slices.Sorted(maps.Keys(byLine)) {
		decisions = append(decisions, byLine[line])
	}
	return decisions
}

// replayLine writes a request as Caddy logs it when told to keep credentials.
func replayLine(t *testing.T, r testbed.Request, arrived time.Time) []byte {
	t.Helper()
	if r.Client != "" {
		r.Header.Set("X-Forwarded-For", r.Client)
	}
	status, latency := testbed.AskedAnswer(r.Header)
	line, err := json.Marshal(map[string]any{
		"logger": "http.log.access", "ts": arrived.Add(latency), "duration": latency.Seconds(), "status": status,
		"request": map[string]any{"remote_ip": cmp.Or(r.Peer, "127.0.0.1"), "method": r.Method, "host": r.Host, "uri": r.Path, "headers": r.Header},
	})
	if err != nil {
		t.Fatal(err)
	}
	return append(line, '\n')
}

// replayable returns a scenario's requests up to the first thing that no log
// can hold: a reload, a pass, or a clock that runs backwards.
func replayable(s scenario.Scenario) []scenario.Step {
	var reached time.Duration
	for i, step := range s.Steps[1:] {
		if step.Load != nil || step.Send.Pass != "" || step.Send.At < reached {
			return s.Steps[1 : 1+i]
		}
		_, reached = step.Send.Request(step.Send.Count - 1)
	}
	return s.Steps[1:]
}

// addReplayShadows fills in the shadow verdicts, for which --decisions has no column.
func addReplayShadows(t *testing.T, decisions []testbed.Response, ruleFile string, log io.Reader) {
	t.Helper()
	cfg, err := rulefile.Load(ruleFile)
	if err != nil {
		t.Fatal(err)
	}
	_, err = replay.Run(replay.Options{Rules: replay.Rules{Config: cfg}, OnDecision: func(e *accesslog.Entry, d replay.Decision) error {
		if d.Shadow != core.Allow {
			decisions[e.Line-1].Shadow = d.Shadow.String()
		}
		return nil
	}}, []accesslog.Source{{Reader: log}})
	if err != nil {
		t.Fatal(err)
	}
}

func TestReplayGivesTheVerdictsOfTheScenarios(t *testing.T) {
	start := testbed.NewClock(t).Now()
	for _, s := range scenario.All(t) {
		steps := replayable(s)
		if len(steps) == 0 {
			continue
		}
		t.Run(s.Name, func(t *testing.T) {
			dir := t.TempDir()
			for name, text := range s.Steps[0].Load.Files {
				testbed.WriteFile(t, filepath.Join(dir, name), text)
			}
			var log bytes.Buffer
			for _, step := range steps {
				for i := range step.Send.Count {
					r, at := step.Send.Request(i)
					log.Write(replayLine(t, r, start.Add(at)))
				}
			}
			rules := testbed.WriteFile(t, filepath.Join(dir, "ccguard.conf"), s.Steps[0].Load.Rules)
			decisions := replayDecisions(t, "ccguard", log.String(), "--config", rules)
			addReplayShadows(t, decisions, rules, &log)
			for _, step := range steps {
				if err := step.Send.CheckDecisions(decisions[:step.Send.Count]); err != nil {
					t.Errorf("%s: %v", step.Pos, err)
				}
				decisions = decisions[step.Send.Count:]
			}
		})
	}
}

const replayRules = `policy default {
	deny 203.0.113.0/24
	rule login {
		match {
			method POST
			host example.com
			path /login
		}
		sliding_log 2/1h
	}
	rule agent {
		match {
			header User-Agent *bot*
		}
		key header:User-Agent
		sliding_log 1/1h
	}
}
`

// replayLogFormat puts other lines in place of the log_format of the example Envoy config.
func replayLogFormat(lines string) func(string) string {
	return func(config string) string {
		return regexp.MustCompile(`(?s)log_format:.*?:rule\)%`).ReplaceAllLiteralString(config, lines)
	}
}

const replayGatewayFormat = `log_format: {json_format: {start_time: "%START_TIME%", method: "%REQ(:METHOD)%", protocol: "%PROTOCOL%", ` +
	`x-envoy-origin-path: "%REQ(X-ENVOY-ORIGINAL-PATH?:PATH)%", response_code: "%RESPONSE_CODE%", duration: "%DURATION%", ` +
	`x-forwarded-for: "%REQ(X-FORWARDED-FOR)%", user-agent: "%REQ(USER-AGENT)%", ":authority": "%REQ(:AUTHORITY)%", ` +
	`downstream_remote_address: "%DOWNSTREAM_DIRECT_REMOTE_ADDRESS%"}}`

func TestReplayAgreesWithTheProxyThatWroteTheLog(t *testing.T) {
	login := testbed.Request{Method: http.MethodPost, Host: "example.com", Path: "//LOGIN?a=%22", Client: "192.0.2.1"}
	bot := http.Header{"User-Agent": {`a "bot" \ of ours`}}
	requests := []testbed.Request{
		login, login, login,
		{Method: http.MethodPost, Host: "other.example", Path: "/login", Client: "192.0.2.1"},
		{Method: http.MethodPost, Host: "example.com", Path: "/login", Client: "192.0.2.1, 2001:db8::1"},
		{Header: bot, Client: "192.0.2.2"}, {Header: bot, Client: "192.0.2.3"},
		{Client: "203.0.113.1"},
		{Client: "203.0.113.1", Peer: "127.0.0.2"},
	}
	want := []string{"allow ", "allow ", "reject login", "allow ", "allow ", "allow ", "reject agent", "denied ", "allow "}
	for name, c := range map[string]struct {
		kind testbed.Kind
		edit func(string) string
		// noPeer leaves out the last request, which only its peer tells from the one before.
		noPeer bool
	}{
		"Caddy":              {kind: testbed.Caddy},
		"our Envoy config":   {kind: testbed.EnvoyServe},
		"Envoy's default":    {kind: testbed.EnvoyServe, edit: replayLogFormat(""), noPeer: true},
		"Envoy Gateway JSON": {kind: testbed.EnvoyServe, edit: replayLogFormat(replayGatewayFormat)},
	} {
		t.Run(name, func(t *testing.T) {
			requests, want := requests, want
			if c.noPeer {
				requests, want = requests[:len(requests)-1], want[:len(want)-1]
			}
			door := testbed.StartDoor(t, c.kind, testbed.DoorOptions{Rules: replayRules, Site: "log\nccguard default", EditEnvoy: c.edit})
			proxy := cmp.Or(door.Envoy, door.Guard)
			var live []string
			for _, r := range requests {
				before := len(proxy.Log())
				got := door.Do(r)
				live = append(live, got.Verdict+" "+got.Rule)
				testbed.Eventually(t, "the access log", func() bool { return strings.Contains(proxy.Log()[before:], "HTTP/1.1") })
			}
			var replayed []string
			for _, got := range replayDecisions(t, "ccguard", proxy.Log(), "--config", door.RuleFile) {
				replayed = append(replayed, got.Verdict+" "+got.Rule)
			}
			if c.edit != nil && strings.Contains(proxy.Log(), "peer=") {
				t.Error("Envoy still logs in the example's format")
			}
			if !slices.Equal(live, want) || !slices.Equal(replayed, want) {
				t.Errorf("live %q\nreplayed %q\nwant %q", live, replayed, want)
			}
		})
	}
}

func TestReplayAndSuggestInCaddy(t *testing.T) {
	log := strings.Repeat(`192.0.2.1 - - [01/Oct/2025:13:31:20 +0000] "POST /login HTTP/1.1" 200 1`+"\n", 40)
	dir := t.TempDir()
	for name, c := range map[string]struct {
		text     string
		admitted int
	}{
		"Caddyfile":      {"example.com {\n\tccguard /login 5/1m\n}\n", 5},
		"suggested.conf": {replayRun(t, "caddy", log, "suggest"), 20},
	} {
		path := testbed.WriteFile(t, filepath.Join(dir, name), c.text)
		replayRun(t, "caddy", "", "check", "--config", path)
		decisions := replayDecisions(t, "caddy", log, "--config", path)
		if got := slices.IndexFunc(decisions, func(r testbed.Response) bool { return r.Verdict == "reject" }); got != c.admitted {
			t.Errorf("%s admits %d, want %d", name, got, c.admitted)
		}
	}
}
