package core_test

import (
	"os/exec"
	"reflect"
	"strings"
	"testing"

	"github.com/ccguard/ccguard/core"
)

const module = "github.com/ccguard/ccguard/"

func TestPackagesKeepToTheirLayers(t *testing.T) {
	for _, c := range []struct {
		pkg string
		// list is Imports for what the package names itself, and Deps for all that it links.
		list, needs string
		shuns       []string
	}{
		{"core", "Deps", "internal/engine", []string{"caddy", "envoy", "grpc", "redis", "internal/node"}},
		{"caddymodule", "Imports", "core", []string{"internal/engine"}},
		{"extauthz", "Imports", "core", []string{"internal/engine"}},
		{"internal/node", "Deps", "core", []string{"caddymodule", "extauthz", "forwardauth", "envoywire", "internal/doors"}},
	} {
		out, err := exec.CommandContext(t.Context(), "go", "list", "-f", `{{join .`+c.list+` "\n"}}`, module+c.pkg).Output()
		if err != nil || !strings.Contains(string(out), module+c.needs+"\n") {
			t.Fatalf("%s does not use %s: %v\n%s", c.pkg, c.needs, err, out)
		}
		for _, unwanted := range c.shuns {
			if strings.Contains(string(out), unwanted) {
				t.Errorf("%s uses %s", c.pkg, unwanted)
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
