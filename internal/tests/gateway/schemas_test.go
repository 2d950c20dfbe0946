//go:build linux

package gateway

import (
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ccguard/ccguard/internal/tests/testbed"
)

func TestTheManualsResourcesFitTheirCRDs(t *testing.T) {
	k := StartKubernetes(t)
	k.Create("/api/v1/namespaces", "{ apiVersion: v1, kind: Namespace, metadata: { name: istio-system } }")
	for _, text := range []string{"kind: EnvoyExtensionPolicy", "filterOrder", "claimToHeaders", "security.istio.io"} {
		for _, resource := range separator.Split(Snippet(t, text), -1) {
			namespace := "default"
			if strings.Contains(resource, "namespace: istio-system") {
				namespace = "istio-system"
			}
			path := k.Define(resource, namespace) + "?dryRun=All&fieldValidation=Strict"
			k.Create(path, resource)
			if _, err := k.Call(http.MethodPost, path, resource+"  misspelt: true\n"); err == nil {
				t.Errorf("%s passes with a field that it does not have", path)
			}
		}
	}
}

func TestTheManualsMeshConfigFitsIstiosSchema(t *testing.T) {
	check := func(config string) ([]byte, error) {
		cmd := exec.Command(filepath.Join(testbed.Root(t), "bin", "gateway", "mesh"))
		cmd.Stdin = strings.NewReader(config)
		return cmd.CombinedOutput()
	}
	config := Snippet(t, "extensionProviders")
	if out, err := check(config); err != nil {
		t.Errorf("%v: %s", err, out)
	}
	if _, err := check(strings.Replace(config, "failOpen", "failsOpen", 1)); err == nil {
		t.Error("a misspelt field passes")
	}
}
