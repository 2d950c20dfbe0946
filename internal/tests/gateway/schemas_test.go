//go:build linux

package gateway

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/ccguard/ccguard/internal/tests/testbed"
)

// kubernetes is a real API server, with no nodes.
type kubernetes struct {
	t      *testing.T
	addr   string
	client *http.Client
}

func startKubernetes(t *testing.T) *kubernetes {
	dir, etcd := t.TempDir(), testbed.FreeAddr(t)
	k := &kubernetes{t, testbed.FreeAddr(t), &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}} //nolint:gosec // it signs its own
	t.Cleanup(k.client.CloseIdleConnections)
	testbed.Start(t, testbed.Command{Path: testbed.Program(t, "etcd"), Listens: []string{etcd}, Args: []string{
		"--listen-client-urls", "http://" + etcd, "--advertise-client-urls", "http://" + etcd, "--listen-peer-urls", "http://" + testbed.FreeAddr(t),
	}})
	signer, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		t.Fatal(err)
	}
	keyFile := testbed.WriteFile(t, filepath.Join(dir, "key.pem"), string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(signer)})))
	_, port, _ := net.SplitHostPort(k.addr)
	testbed.Start(t, testbed.Command{Path: testbed.Program(t, "kube-apiserver"), Listens: []string{k.addr}, Args: []string{
		"--etcd-servers", "http://" + etcd, "--bind-address", "127.0.0.1", "--secure-port", port, "--cert-dir", dir,
		"--advertise-address", "127.0.0.1", "--endpoint-reconciler-type", "none", "--service-cluster-ip-range", "192.0.2.0/24",
		"--service-account-issuer", "test", "--service-account-key-file", keyFile, "--service-account-signing-key-file", keyFile,
		"--token-auth-file", testbed.WriteFile(t, filepath.Join(dir, "tokens.csv"), "test,test,test,system:masters\n"),
	}})
	testbed.Eventually(t, "the API server", func() bool { return k.call(http.MethodGet, "/readyz", "") == nil })
	return k
}

func (k *kubernetes) call(method, path, body string) error {
	request, err := http.NewRequestWithContext(k.t.Context(), method, "https://"+k.addr+path, strings.NewReader(body))
	if err != nil {
		return err
	}
	request.Header = http.Header{"Authorization": {"Bearer test"}, "Content-Type": {"application/yaml"}}
	response, err := k.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if text, _ := io.ReadAll(response.Body); response.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("%s: %.1000s", response.Status, text)
	}
	return nil
}

var (
	separator = regexp.MustCompile(`(?m)^---\n`)
	typeLines = regexp.MustCompile(`(?m)^apiVersion: (.*)\nkind: (.*)$`)
)

// validate has the server check a resource against its CRD, which it finds among the given ones.
func (k *kubernetes) validate(resource string, crds []string) {
	k.t.Helper()
	found := typeLines.FindStringSubmatch(resource)
	for _, crd := range crds {
		if !strings.Contains(crd, "\n    kind: "+found[2]+"\n") {
			continue
		}
		if err := k.call(http.MethodPost, "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", crd); err != nil {
			k.t.Fatal(err)
		}
		namespace, plural := "default", regexp.MustCompile(`\n    plural: (\w+)`).FindStringSubmatch(crd)[1]
		if strings.Contains(resource, "namespace: istio-system") {
			namespace = "istio-system"
		}
		path := fmt.Sprintf("/apis/%s/namespaces/%s/%s", found[1], namespace, plural)
		testbed.Eventually(k.t, "the CRD of "+found[2], func() bool { return k.call(http.MethodGet, path, "") == nil })
		path += "?dryRun=All&fieldValidation=Strict"
		if err := k.call(http.MethodPost, path, resource); err != nil {
			k.t.Errorf("%s: %v", found[2], err)
		}
		if k.call(http.MethodPost, path, resource+"  misspelt: true\n") == nil {
			k.t.Errorf("%s passes with a field that it does not have", found[2])
		}
		return
	}
	k.t.Errorf("there is no CRD of %s", found[2])
}

func TestTheManualsResourcesFitTheirCRDs(t *testing.T) {
	files, _ := filepath.Glob(filepath.Join(testbed.Root(t), "bin", "gateway", "crds", "*.yaml"))
	var crds []string
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		crds = append(crds, separator.Split(string(text), -1)...)
	}
	k := startKubernetes(t)
	if err := k.call(http.MethodPost, "/api/v1/namespaces", "{ apiVersion: v1, kind: Namespace, metadata: { name: istio-system } }"); err != nil {
		t.Fatal(err)
	}
	for _, text := range []string{"kind: EnvoyExtensionPolicy", "filterOrder", "claimToHeaders", "security.istio.io"} {
		for _, resource := range separator.Split(Snippet(t, text), -1) {
			k.validate(resource, crds)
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
