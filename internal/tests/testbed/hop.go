package testbed

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// The addresses of the hop and the application in the manual.
const manualHop, manualOrigin = "127.0.0.1:8081", "127.0.0.1:8080"

var codeBlock = regexp.MustCompile("(?ms)^```\\w+\n(.*?)^```")

// Snippets returns the code blocks under a heading of the manual's page on other
// proxies, moved to the given addresses.
func Snippets(t T, heading, hop, origin string) (blocks []string) {
	t.Helper()
	page, err := os.ReadFile(filepath.Join(Root(t), "docs", "nginx.md"))
	must(t, err)
	_, section, _ := strings.Cut(string(page), "# "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n##")
	for _, block := range codeBlock.FindAllStringSubmatch(section, -1) {
		blocks = append(blocks, strings.NewReplacer(manualHop, hop, manualOrigin, origin).Replace(block[1]))
	}
	if len(blocks) == 0 {
		t.Fatalf("the manual has no code under %q", heading)
	}
	return blocks
}

// Hop is a running hop.Caddyfile.
type Hop struct{ *Process }

// StartHop runs a Caddyfile, or the shipped hop.Caddyfile if that is "", with the given variables.
func StartHop(t T, caddyfile string, env ...string) Hop {
	t.Helper()
	if caddyfile == "" {
		caddyfile = filepath.Join(Root(t), "testdata", "examples", "hop.Caddyfile")
	}
	h := Hop{Start(t, Command{Path: Program(t, "caddy"), Args: []string{"run", "--config", caddyfile}, Env: env})}
	h.WaitLog(hopStarted)
	return h
}

const hopStarted = "serving initial configuration"

// Restart kills the hop if it still runs, and starts it as before.
func (h Hop) Restart() {
	h.t.Helper()
	h.Kill()
	seen := len(h.Log())
	h.Process.Restart()
	h.until("the hop to start", func() bool { return strings.Contains(h.output.from(seen), hopStarted) })
}

// Reload has the files read again, and returns the log if that failed.
func (h Hop) Reload() error {
	h.t.Helper()
	seen := len(h.Log())
	h.Signal(reloadCaddy)
	var failure error
	h.until("the hop to reload", func() bool {
		log := h.output.from(seen)
		if strings.Contains(log, "failed to reload") {
			failure = errors.New(log)
		}
		return failure != nil || strings.Contains(log, "successfully reloaded")
	})
	return failure
}

// writeHop writes the shipped hop.Caddyfile, with the door's policy and its reports of decisions.
func (d *Door) writeHop(rules string) string {
	d.t.Helper()
	const directive = "ccguard @site default"
	text := Example(d.t, "hop.Caddyfile")
	if !strings.Contains(text, directive) {
		d.t.Fatalf("hop.Caddyfile has no %q", directive)
	}
	text = strings.Replace(text, directive, "ccguard @site "+mainPolicy(rules)+d.caddyReports(), 1)
	return WriteFile(d.t, filepath.Join(d.Dir, "hop.Caddyfile"), text)
}

func (d *Door) startHop(rules string) {
	d.t.Helper()
	d.hopAddr = FreeAddr(d.t)
	env := append(d.options.Clock.Env(), "CCGUARD_LISTEN="+d.hopAddr, "CCGUARD_UPSTREAM="+d.Origin.Addr, "CCGUARD_RULES="+d.RuleFile)
	d.hop = StartHop(d.t, d.writeHop(rules), append(env, d.options.Env...)...)
	d.Guard = d.hop.Process
}

func (d *Door) reloadHop(rules string) error {
	d.t.Helper()
	d.writeHop(rules)
	err := d.hop.Reload()
	d.hop.until("the hop to close its old listener", func() bool { return !listensTwice(d.hopAddr) })
	return err
}
