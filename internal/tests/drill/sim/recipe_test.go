//go:build !race

package sim

import (
	"context"
	"net/http"
	"path/filepath"
	"testing"
	"time"

	"github.com/ccguard/ccguard/internal/language/rulefile"
	"github.com/ccguard/ccguard/internal/node"
	"github.com/ccguard/ccguard/internal/tests/drill/load"
	"github.com/ccguard/ccguard/internal/tests/testbed"
)

func TestRecipesMeetTheTargetsOfTheirScenarios(t *testing.T) {
	for _, s := range load.Scenarios {
		if s.Recipe == "" {
			continue
		}
		t.Run(s.Name, func(t *testing.T) {
			holdToTargets(t, s, load.InProcess, func(t *testing.T, dir string, origin http.Handler) http.Handler {
				for name, content := range load.RecipeFiles() {
					testbed.WriteFile(t, filepath.Join(dir, name), content)
				}
				cfg, err := rulefile.Parse(filepath.Join(dir, "recipe.conf"), []byte("trusted_proxies 127.0.0.1\n"+load.Rules(testbed.Example(t, s.Recipe))))
				if err != nil {
					t.Fatal(err)
				}
				n := node.New(node.Options{Now: time.Now})
				t.Cleanup(func() { n.Close(context.Background()) })
				if _, err := n.Replace(nil, cfg); err != nil {
					t.Fatal(err)
				}
				return n.Guard("").Middleware(origin)
			})
		})
	}
}
