package testbed

import (
	"net"
	"path/filepath"
	"regexp"
	"strings"
)

// EnvoyAddrs are the addresses that take the place of those in the shipped
// config. Each is "127.0.0.1:port".
type EnvoyAddrs struct {
	Listen string
	Origin string
	Guard  string // the ext_authz server
}

var portValue = regexp.MustCompile(`port_value: (\d+)`)

// EnvoyConfig returns the shipped Envoy config, moved to the given addresses.
func EnvoyConfig(t T, a EnvoyAddrs) string {
	t.Helper()
	return EnvoyConfigOf(t, EnvoyServe, a)
}

// EnvoyConfigOf is EnvoyConfig, or the same for ext_proc if that is the kind.
func EnvoyConfigOf(t T, kind Kind, a EnvoyAddrs) string {
	t.Helper()
	name := "envoy.yaml"
	if kind == ExtProcServe {
		name = "envoy-ext-proc.yaml"
	}
	moved := map[string]string{"10000": a.Listen, "8080": a.Origin, "9191": a.Guard}
	text := strings.ReplaceAll(Example(t, name), "0.0.0.0", "127.0.0.1")
	for port := range moved {
		if !strings.Contains(text, "port_value: "+port) {
			t.Fatalf("%s has no port_value %s", name, port)
		}
	}
	return portValue.ReplaceAllStringFunc(text, func(line string) string {
		addr, ok := moved[portValue.FindStringSubmatch(line)[1]]
		if !ok {
			addr = FreeAddr(t)
		}
		_, port, err := net.SplitHostPort(addr)
		must(t, err)
		return "port_value: " + port
	})
}

// PatientEnvoy keeps a busy machine from making either shipped config fail open.
func PatientEnvoy(config string) string { return strings.ReplaceAll(config, ": 1.25s", ": 30s") }

// InsertYAML puts lines first in the block that the key opens, such as
// "route_config" or "routes". The key must end its line.
func InsertYAML(t T, config, key, lines string) string {
	t.Helper()
	at := regexp.MustCompile(`(?m)^[ -]*` + regexp.QuoteMeta(key) + `:\n( *)`).FindStringSubmatchIndex(config)
	if at == nil {
		t.Fatalf("the Envoy config has no block %q", key)
	}
	indent := config[at[2]:at[3]]
	return config[:at[3]] + strings.ReplaceAll(strings.TrimSpace(lines)+"\n", "\n", "\n"+indent) + config[at[3]:]
}

// StartEnvoy runs Envoy with one worker, and waits for the given listeners.
func StartEnvoy(t T, config string, listens ...string) *Process {
	t.Helper()
	file := WriteFile(t, filepath.Join(t.TempDir(), "envoy.yaml"), config)
	return Start(t, Command{
		Path: Program(t, "envoy"),
		Args: []string{
			"--config-path", file, "--concurrency", "1", "--disable-hot-restart",
			"--log-level", "warn", "--file-flush-interval-msec", "20",
		},
		Listens: listens,
	})
}
