package testbed

import (
	"cmp"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
)

// Kind is a way to put ccguard in front of a site.
type Kind string

// The kinds of door.
const (
	Caddy        Kind = "caddy"          // Caddy with the handler
	EnvoyServe   Kind = "envoy+serve"    // Envoy asking ccguard serve
	ExtProcServe Kind = "ext_proc+serve" // the same through ext_proc
	EnvoyCaddy   Kind = "envoy+caddy"    // Envoy asking the listener that Caddy hosts
	NginxHop     Kind = "nginx+hop"      // nginx in front of hop.Caddyfile
	TraefikHop   Kind = "traefik+hop"    // Traefik in front of it
	TraefikServe Kind = "traefik+serve"  // Traefik asking ccguard serve
)

// Kinds lists the doors of Caddy and Envoy.
var Kinds = []Kind{Caddy, EnvoyServe, EnvoyCaddy}

// DoorOptions describes a Door.
type DoorOptions struct {
	// Rules is a whole rule file. The door adds the listeners, state_dir, `resolver off`
	// and trusted_proxies lines that it lacks; the last trusts 127.0.0.1, so that
	// Request.Client names the client.
	Rules string
	// Files are written beside the rule file, by name.
	Files map[string]string
	// Origin is the site. Default: StartOrigin(t, nil).
	Origin *Origin
	// Clock is the guard's clock. Default: the real one.
	Clock *Clock
	// Env is added to the guard's environment.
	Env []string
	// Site holds the directives of Caddy's site, before its reverse_proxy.
	// Default: "ccguard default", or the first policy if none has that name.
	Site string
	// CaddyGlobal holds more lines for Caddy's global block.
	CaddyGlobal string
	// EditEnvoy changes Envoy's config before it starts.
	EditEnvoy func(config string) string
	// NginxServer holds more lines for nginx's server block.
	NginxServer string
	// Patient keeps a busy machine or a reload from sending requests around the hop.
	Patient bool
	// Unreported leaves out the headers that fill Response.Verdict, Rule and Shadow.
	Unreported bool
}

// Door is a proxy that ccguard guards, with an origin behind it.
type Door struct {
	Kind Kind
	// Addr is the host:port of the site. It serves every Host.
	Addr string
	// H2C is where the site takes HTTP/2 without TLS. Only nginx needs another port for it.
	H2C string
	// These are the host:port of the listeners that the door added.
	ExtAuthz, ForwardAuth, Admin string
	// Dir holds RuleFile, the other files and StateDir.
	Dir, RuleFile, StateDir string

	Origin *Origin
	// Guard is the process that decides: Caddy or ccguard serve.
	Guard *Process
	// These are nil in a door that has none.
	Caddy                 *CaddyProcess
	Envoy, Nginx, Traefik *Process

	t       T
	options DoorOptions
	serve   *ServeProcess
	hop     Hop
	hopAddr string
	client  *Client
}

// StartDoor starts the programs of a door and waits until they are ready.
func StartDoor(t T, kind Kind, o DoorOptions) *Door {
	t.Helper()
	dir := t.TempDir()
	d := &Door{
		Kind: kind, Addr: FreeAddr(t), Admin: FreeAddr(t), Origin: o.Origin,
		Dir: dir, RuleFile: filepath.Join(dir, "ccguard.conf"), StateDir: filepath.Join(dir, "state"),
		t: t, options: o, client: NewClient(),
	}
	t.Cleanup(d.client.Close)
	if d.Origin == nil {
		d.Origin = StartOrigin(t, nil)
	}
	d.H2C = d.Addr
	proxy, host, _ := strings.Cut(string(kind), "+")
	if kind != Caddy && host != "hop" { // ccguard serve would otherwise take its default port
		d.ExtAuthz = FreeAddr(t)
	}
	if kind == TraefikServe {
		d.ForwardAuth = FreeAddr(t)
	}
	for name, text := range o.Files {
		WriteFile(t, filepath.Join(dir, name), text)
	}
	listens := d.writeRules(o.Rules)
	switch host {
	case "hop":
		d.startHop(o.Rules)
	case "serve":
		d.serve = StartServe(t, d.RuleFile, append(o.Clock.Env(), o.Env...), listens...)
		d.Guard = d.serve.Process
	default:
		d.Caddy = StartCaddy(t, CaddyOptions{Global: d.caddyGlobal(), Sites: d.caddySites(o.Rules), Clock: o.Clock, Env: o.Env})
		d.Guard = d.Caddy.Process
	}
	switch proxy {
	case "envoy", "ext_proc":
		d.Envoy = StartEnvoy(t, d.envoyConfig(), d.Addr)
	case "nginx":
		d.Nginx = d.startNginx()
	case "traefik":
		d.Traefik = d.startTraefik()
	}
	return d
}

// URL returns the address of the site with a path, for a browser.
func (d *Door) URL(path string) string { return "http://" + d.Addr + path }

// Try sends a request to the site. Any goroutine may call it.
func (d *Door) Try(r Request) (Response, error) { return d.client.Do(d.Addr, r) }

// Do sends a request to the site, and fails the test if there is no answer.
func (d *Door) Do(r Request) Response {
	d.t.Helper()
	resp, err := d.Try(r)
	must(d.t, err)
	return resp
}

// Ask sends a request to the admin listener, such as for "/metrics".
func (d *Door) Ask(r Request) Response {
	d.t.Helper()
	resp, err := d.client.Do(d.Admin, r)
	must(d.t, err)
	return resp
}

// Reload replaces the rule file, waits for the guard to load it, and returns
// the guard's objection to it.
func (d *Door) Reload(rules string) error {
	d.t.Helper()
	d.writeRules(rules)
	if d.hopAddr != "" {
		return d.reloadHop(rules)
	}
	if d.serve != nil {
		return d.serve.Reload()
	}
	// Caddy closes the idle connections of its old config, which would race with their reuse.
	defer d.client.Close()
	return d.Caddy.Reload(d.caddyGlobal(), d.caddySites(rules))
}

// Restart kills the guard if it still runs, and starts it on the same files.
func (d *Door) Restart() {
	d.t.Helper()
	switch {
	case d.hopAddr != "":
		d.hop.Restart()
	case d.serve != nil:
		d.serve.Restart()
	default:
		d.Caddy.Restart()
	}
	d.client.Close()
}

// writeRules completes the rule file at its end, so that line numbers hold. It
// returns the addresses that it added.
func (d *Door) writeRules(rules string) (listens []string) {
	d.t.Helper()
	add := func(name, value string) bool {
		if value == "" || regexp.MustCompile(`(?m)^\s*`+name+`(_file)?\s`).MatchString(rules) {
			return false
		}
		rules += fmt.Sprintf("\n%s %s", name, value)
		return true
	}
	if add("ext_authz", d.ExtAuthz) {
		listens = append(listens, d.ExtAuthz)
	}
	if add("forward_auth", d.ForwardAuth) {
		listens = append(listens, d.ForwardAuth)
	}
	if add("admin", d.Admin) {
		listens = append(listens, d.Admin)
	}
	add("state_dir", `"`+d.StateDir+`"`)
	add("trusted_proxies", "127.0.0.1")
	add("resolver", "off")
	WriteFile(d.t, d.RuleFile, rules+"\n")
	return listens
}

func (d *Door) caddyGlobal() string {
	return fmt.Sprintf("ccguard {\nimport %q\n}\n%s", d.RuleFile, d.options.CaddyGlobal)
}

var policyLine = regexp.MustCompile(`(?m)^\s*policy\s+(\S+)`)

func (d *Door) caddySites(rules string) string {
	if d.Kind != Caddy {
		return ""
	}
	site := cmp.Or(d.options.Site, "ccguard "+mainPolicy(rules)) + d.caddyReports()
	return fmt.Sprintf("http://%s {\n%s\nreverse_proxy %s\n}", strings.TrimPrefix(d.Addr, "127.0.0.1"), site, d.Origin.Addr)
}

// mainPolicy returns "default", or the first policy if none has that name.
func mainPolicy(rules string) (policy string) {
	for _, found := range policyLine.FindAllStringSubmatch(rules, -1) {
		if policy == "" || found[1] == "default" {
			policy = found[1]
		}
	}
	return cmp.Or(policy, "default")
}

func (d *Door) caddyReports() string {
	if d.options.Unreported {
		return ""
	}
	return "\nheader >" + verdictHeader + " {http.ccguard.verdict}" +
		"\nheader >" + ruleHeader + " {http.ccguard.rule}" +
		"\nheader >" + shadowHeader + " {http.ccguard.shadow}"
}

func (d *Door) envoyConfig() string {
	d.t.Helper()
	config := EnvoyConfigOf(d.t, d.Kind, EnvoyAddrs{Listen: d.Addr, Origin: d.Origin.Addr, Guard: d.ExtAuthz})
	if !d.options.Unreported {
		config = WithVerdictHeader(d.t, d.Kind, config)
	}
	if d.options.EditEnvoy != nil {
		config = d.options.EditEnvoy(config)
	}
	return config
}
