package testbed

import (
	"cmp"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// Replica is one `ccguard serve` of several, with a state folder of its own.
type Replica struct {
	*ServeProcess
	ExtAuthz, Admin string
	stateDir        string
}

// StartReplicas starts n replicas on the same rules, which trust 127.0.0.1.
func StartReplicas(t T, n int, rules string, env ...string) []*Replica {
	t.Helper()
	replicas := make([]*Replica, n)
	for i := range replicas {
		dir := t.TempDir()
		r := &Replica{ExtAuthz: FreeAddr(t), Admin: FreeAddr(t), stateDir: filepath.Join(dir, "state")}
		text := fmt.Sprintf("%s\next_authz %s\nadmin %s\nstate_dir state\nresolver off\ntrusted_proxies 127.0.0.1\n", rules, r.ExtAuthz, r.Admin)
		r.ServeProcess = &ServeProcess{Start(t, Command{
			Path:    Program(t, "ccguard"),
			Args:    []string{"serve", "--config", WriteFile(t, filepath.Join(dir, "ccguard.conf"), text)},
			Env:     env,
			Listens: []string{r.ExtAuthz, r.Admin},
		})}
		r.awaitReady()
		replicas[i] = r
	}
	return replicas
}

// Ask sends a GET to the admin listener.
func (r *Replica) Ask(path string) Response {
	r.t.Helper()
	client := NewClient()
	defer client.Close()
	response, err := client.Do(r.Admin, Request{Path: path})
	must(r.t, err)
	return response
}

func (r *Replica) awaitReady() {
	r.t.Helper()
	r.until("ccguard to be ready", func() bool { return r.Ask("/readyz").Status == http.StatusOK })
}

// Replace stops the replica as Kubernetes does a pod, and starts one with no state at its addresses.
func (r *Replica) Replace() {
	r.t.Helper()
	must(r.t, r.Stop())
	must(r.t, os.RemoveAll(r.stateDir))
	r.Restart()
	r.awaitReady()
}

// OriginHost returns the Host that FleetEnvoyConfig routes to the i'th origin. The first gets all other hosts too.
func OriginHost(i int) string { return fmt.Sprintf("site%d.example", i) }

var guardEndpoints = regexp.MustCompile(`(?m)^( +)load_assignment:\n +cluster_name: ccguard\n(?:.+\n)+`)

// FleetEnvoyConfig returns the shipped config of EnvoyServe or ExtProcServe, with the
// manual's health checks. It balances each call over the replicas.
func FleetEnvoyConfig(t T, kind Kind, listen string, replicas []*Replica, origins ...*Origin) string {
	t.Helper()
	assignment := func(cluster string, addrs ...string) string {
		var endpoints []string
		for _, addr := range addrs {
			endpoints = append(endpoints, "{ endpoint: { address: { socket_address: { address: 127.0.0.1, port_value: "+portOf(t, addr)+" } } } }")
		}
		return "load_assignment: { cluster_name: " + cluster + ", endpoints: [{ lb_endpoints: [" + strings.Join(endpoints, ", ") + "] }] }"
	}
	var guards []string
	for _, r := range replicas {
		guards = append(guards, r.ExtAuthz)
	}
	config := EnvoyConfigOf(t, kind, EnvoyAddrs{Listen: listen, Origin: origins[0].Addr, Guard: guards[0]})
	found := guardEndpoints.FindStringSubmatch(config)
	if found == nil {
		t.Fatalf("the Envoy config has no endpoints of ccguard")
	}
	var lines string
	for line := range strings.Lines(ManualYAML(t, "envoy.md", "health_checks:") + assignment("ccguard", guards...) + "\n") {
		lines += found[1] + line
	}
	config = strings.Replace(config, found[0], lines, 1)
	for i := 1; i < len(origins); i++ {
		name := fmt.Sprint("origin", i)
		config = InsertYAML(t, config, "routes", fmt.Sprintf(
			`- { match: { prefix: /, headers: [{ name: ":authority", string_match: { exact: %s } }] }, route: { cluster: %s, timeout: 0s } }`, OriginHost(i), name))
		config = strings.Replace(config, "\n  clusters:\n", fmt.Sprintf(
			"\n  clusters:\n    - { name: %s, circuit_breakers: { thresholds: [{ max_connections: 65536, max_requests: 65536, max_pending_requests: 65536 }] }, %s }\n",
			name, assignment(name, origins[i].Addr)), 1)
	}
	return config
}

// WithVerdictHeader has Envoy tell each decision in the response's header.
func WithVerdictHeader(t T, kind Kind, config string) string {
	t.Helper()
	namespace, lines := "envoy.filters.http.ext_authz", "response_headers_to_add:\n"
	if kind == ExtProcServe {
		namespace = "ccguard"
	}
	for header, key := range map[string]string{verdictHeader: "verdict", ruleHeader: "rule", shadowHeader: "shadow"} {
		lines += fmt.Sprintf("- header: {key: %s, value: \"%%DYNAMIC_METADATA(%s:%s)%%\"}\n", header, namespace, key)
	}
	return InsertYAML(t, config, "route_config", lines)
}

// VerdictOf returns the verdict that a response tells of, which is "allow" if it has none.
func VerdictOf(h http.Header) string { return cmp.Or(reported(h, verdictHeader), "allow") }

var yamlBlock = regexp.MustCompile("(?ms)^```yaml\n(.*?)^```")

// ManualYAML returns the first YAML block with the given text on a page of the manual.
func ManualYAML(t T, page, text string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(Root(t), "docs", page))
	must(t, err)
	for _, block := range yamlBlock.FindAllStringSubmatch(string(content), -1) {
		if strings.Contains(block[1], text) {
			return block[1]
		}
	}
	t.Fatalf("%s has no YAML with %q", page, text)
	return ""
}
