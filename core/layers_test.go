package core_test

import (
	"os/exec"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/ccguard/ccguard/core"
)

const module = "github.com/ccguard/ccguard/"

var (
	// doors are the front doors, and the packages that translate for them.
	doors = []string{"caddymodule", "extauthz", "internal/envoywire", "internal/doors/bypath", "internal/forwardauth", "internal/tools/replay"}
	// hosts own an engine, or connect one to doors.
	hosts = []string{"core/rules", "internal/doors", "internal/node", "internal/tools/sandbox"}
)

// list maps each package that fits the patterns to a field of `go list`: Imports
// for what it names itself, or Deps for all that it links.
func list(t *testing.T, field string, patterns ...string) map[string][]string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "go", append([]string{"list", "-f", `{{.ImportPath}} {{join .` + field + ` " "}}`}, patterns...)...)
	cmd.Dir = ".."
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("go list: %v", err)
	}
	packages := map[string][]string{}
	for line := range strings.Lines(strings.ReplaceAll(string(out), module, "")) {
		names := strings.Fields(line)
		packages[names[0]] = names[1:]
	}
	return packages
}

func TestEveryDoorGoesThroughCore(t *testing.T) {
	imports := list(t, "Imports", "./...")
	for _, door := range doors {
		if !slices.Contains(imports[door], "core") {
			t.Errorf("%s does not use core", door)
		}
		for _, used := range imports[door] {
			// bypath asks only whether two names lead to one policy.
			allowed := door == "internal/doors/bypath" && used == "internal/engine/selector"
			if strings.HasPrefix(used, "internal/engine") && !allowed {
				t.Errorf("%s uses %s", door, used)
			}
		}
	}
	for pkg, used := range imports {
		listed := slices.Contains(doors, pkg) || slices.Contains(hosts, pkg) || strings.HasPrefix(pkg, "internal/tests/")
		if slices.Contains(used, "core") && !listed {
			t.Errorf("%s uses core; list it as a door or a host", pkg)
		}
	}
}

func TestInnerLayersLinkNoOuterOnes(t *testing.T) {
	deps := list(t, "Deps", "./core", "./internal/node")
	for pkg, shuns := range map[string][]string{
		"core":          {"caddy", "envoy", "grpc", "redis", "internal/node"},
		"internal/node": append([]string{"internal/doors"}, doors...),
	} {
		if !slices.Contains(deps[pkg], "internal/engine") {
			t.Errorf("%s does not link the engine", pkg)
		}
		for _, unwanted := range shuns {
			if strings.Contains(strings.Join(deps[pkg], " "), unwanted) {
				t.Errorf("%s links %s", pkg, unwanted)
			}
		}
	}
}

// Guard, Request and Reply are defined as internal types, so a field exported there is exported here.
func TestTypesDefinedAsInternalOnesExportOnlyTheDocumentedFields(t *testing.T) {
	for typ, want := range map[reflect.Type]string{
		reflect.TypeFor[core.Guard]():   "",
		reflect.TypeFor[core.Request](): "Peer Client Method Host Target URL Headers HeaderFunc Policy Origin Placeholder MaxWait Blameless JoinedHeaders",
		reflect.TypeFor[core.Reply]():   "Status Header Body",
	} {
		var names []string
		for field := range typ.Fields() {
			if field.IsExported() {
				names = append(names, field.Name)
			}
		}
		if got := strings.Join(names, " "); got != want {
			t.Errorf("%v exports %q, want %q", typ, got, want)
		}
	}
}
