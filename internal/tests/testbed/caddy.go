package testbed

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// CaddyOptions describes a Caddy to start.
type CaddyOptions struct {
	// Global holds lines for the global block, beside those that keep Caddy on
	// loopback and give it its own admin address.
	Global string
	// Sites holds the site blocks. Take their addresses from FreeAddr.
	Sites string
	Clock *Clock
	Env   []string
}

// CaddyProcess is a running Caddy with the ccguard module.
type CaddyProcess struct {
	*Process
	// Admin is the host:port of Caddy's own admin endpoint.
	Admin string
	// Caddyfile is the path of the config.
	Caddyfile string
}

// StartCaddy starts Caddy and waits until its config is running.
func StartCaddy(t T, o CaddyOptions) *CaddyProcess {
	t.Helper()
	c := &CaddyProcess{Admin: FreeAddr(t), Caddyfile: filepath.Join(t.TempDir(), "Caddyfile")}
	WriteFile(t, c.Caddyfile, c.compose(o.Global, o.Sites))
	c.Process = Start(t, Command{
		Path:    Program(t, "caddy"),
		Args:    []string{"run", "--config", c.Caddyfile},
		Env:     append(o.Clock.Env(), o.Env...),
		Listens: []string{c.Admin},
	})
	c.awaitConfig()
	return c
}

// awaitConfig relies on the admin endpoint withholding the config while it loads.
func (c *CaddyProcess) awaitConfig() {
	c.t.Helper()
	c.until("caddy to load its config", func() bool {
		r, err := c.admin(Request{Path: "/config/admin"})
		return err == nil && r.Status == http.StatusOK && r.Body != "null\n"
	})
}

// Restart kills Caddy if it still runs, and starts it as before.
func (c *CaddyProcess) Restart() {
	c.t.Helper()
	c.Process.Restart()
	c.awaitConfig()
}

// Reload loads a new config, even an unchanged one, and returns Caddy's objection to it.
func (c *CaddyProcess) Reload(global, sites string) error {
	c.t.Helper()
	text := c.compose(global, sites)
	WriteFile(c.t, c.Caddyfile, text)
	// Adapting apart keeps the adapter's warnings from hiding the status of the load.
	adapted, err := c.adapt(text)
	if err != nil {
		return err
	}
	loaded, err := c.admin(Request{
		Method: http.MethodPost, Path: "/load", Body: adapted,
		Header: http.Header{"Content-Type": {"application/json"}, "Cache-Control": {"must-revalidate"}},
	})
	must(c.t, err)
	c.until("caddy to close its old listeners", func() bool { return !listensTwice(text) })
	if loaded.Status != http.StatusOK {
		return errors.New(cmp.Or(loaded.Body, http.StatusText(loaded.Status)))
	}
	return nil
}

// listensTwice reports whether a port that the config names has two listening
// sockets. On Linux a reload opens a second one, and the first lingers for a
// moment, in which it accepts connections only to drop them.
func listensTwice(config string) bool {
	table, err := os.Open("/proc/net/tcp")
	if err != nil {
		return false
	}
	defer table.Close()
	seen := map[string]bool{}
	lines := bufio.NewScanner(table)
	lines.Scan() // the heading
	for lines.Scan() {
		const listening = "0A" // such sockets come first
		fields := strings.Fields(lines.Text())
		if fields[3] != listening {
			break
		}
		local := fields[1]
		port, _ := strconv.ParseUint(local[len(local)-4:], 16, 16)
		if seen[local] && strings.Contains(config, fmt.Sprint(":", port)) {
			return true
		}
		seen[local] = true
	}
	return false
}

func (c *CaddyProcess) adapt(caddyfile string) (string, error) {
	c.t.Helper()
	r, err := c.admin(Request{
		Method: http.MethodPost, Path: "/adapt", Body: caddyfile,
		Header: http.Header{"Content-Type": {"text/caddyfile"}},
	})
	must(c.t, err)
	if r.Status != http.StatusOK {
		return "", errors.New(r.Body)
	}
	var adapted struct{ Result json.RawMessage }
	must(c.t, json.Unmarshal([]byte(r.Body), &adapted))
	return string(adapted.Result), nil
}

// admin keeps no connection, since every reload replaces the admin server.
func (c *CaddyProcess) admin(r Request) (Response, error) {
	client := NewClient()
	defer client.Close()
	return client.Do(c.Admin, r)
}

func (c *CaddyProcess) compose(global, sites string) string {
	return fmt.Sprintf(`{
	admin %s
	default_bind 127.0.0.1
	auto_https disable_redirects
	skip_install_trust
	persist_config off
%s
}
%s
`, c.Admin, global, sites)
}
