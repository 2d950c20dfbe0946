package dist

import (
	"crypto/rand"
	"encoding/json"
	"path/filepath"
	"slices"
	"testing"

	"github.com/ccguard/ccguard/internal/tests/testbed"
)

// spec is the part of an OCI runtime's config.json that these tests use.
type spec struct {
	Version string `json:"ociVersion"`
	Root    struct {
		Path     string `json:"path"`
		Readonly bool   `json:"readonly"`
	} `json:"root"`
	Process struct {
		User            struct{ UID, GID int } `json:"user"`
		Args            []string               `json:"args"`
		Env             []string               `json:"env"`
		Cwd             string                 `json:"cwd"`
		Capabilities    map[string][]string    `json:"capabilities"`
		NoNewPrivileges bool                   `json:"noNewPrivileges"`
	} `json:"process"`
	Mounts []mount `json:"mounts"`
	Linux  struct {
		Namespaces    []namespace `json:"namespaces"`
		MaskedPaths   []string    `json:"maskedPaths"`
		ReadonlyPaths []string    `json:"readonlyPaths"`
	} `json:"linux"`
}

type mount struct {
	Destination, Type, Source string
	Options                   []string
}

type namespace struct{ Type string }

func bind(source, destination, mode string) mount {
	return mount{destination, "bind", source, []string{"bind", mode}}
}

// newSpec returns runc's defaults, which have a read-only root, with no capabilities and on the tests' network.
func newSpec(t *testing.T, root string) spec {
	dir := t.TempDir()
	run(t, "runc", "spec", "--bundle", dir)
	s := decode[spec](t, read(t, filepath.Join(dir, "config.json")))
	s.Root.Path, s.Process.Capabilities = root, map[string][]string{}
	s.Linux.Namespaces = slices.DeleteFunc(s.Linux.Namespaces, func(n namespace) bool { return n.Type == "network" })
	return s
}

type container struct {
	*testbed.Process
	t    *testing.T
	exec []string
}

func startContainer(t *testing.T, s spec, listens ...string) container {
	t.Helper()
	dir, id := t.TempDir(), "ccguard-test-"+rand.Text()
	config, err := json.Marshal(s)
	must(t, err)
	testbed.WriteFile(t, filepath.Join(dir, "config.json"), string(config))
	state := "--root=" + filepath.Join(dir, "runc")
	t.Cleanup(func() { run(t, "runc", state, "delete", "--force", id) })
	p := testbed.Start(t, testbed.Command{Path: testbed.Program(t, "runc"), Args: []string{state, "run", "--bundle", dir, id}, Listens: listens})
	// While runc lives, it reaps the container.
	t.Cleanup(func() {
		_, _ = try(t, "runc", state, "kill", id, "KILL") // it may have ended
		_ = p.Wait()
	})
	return container{p, t, []string{state, "exec", id}}
}

func (c container) try(command ...string) (string, error) {
	return try(c.t, "runc", slices.Concat(c.exec, command)...)
}

func (c container) run(command ...string) string {
	c.t.Helper()
	return run(c.t, "runc", slices.Concat(c.exec, command)...)
}
