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
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/ccguard/ccguard/internal/tests/testbed"
)

// Kubernetes is a real API server, with no nodes.
type Kubernetes struct {
	t      *testing.T
	addr   string
	client *http.Client
}

// StartKubernetes runs one, with its etcd.
func StartKubernetes(t *testing.T) *Kubernetes {
	dir, etcd := t.TempDir(), testbed.FreeAddr(t)
	k := &Kubernetes{t, testbed.FreeAddr(t), &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}} //nolint:gosec // it signs its own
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
	testbed.Eventually(t, "the API server", func() bool { return k.has("/readyz") })
	return k
}

// Config returns the path of a kubeconfig for the server.
func (k *Kubernetes) Config() string {
	return testbed.WriteFile(k.t, filepath.Join(k.t.TempDir(), "kubeconfig"), `current-context: test
contexts: [{ name: test, context: { cluster: test, user: test } }]
users: [{ name: test, user: { token: test } }]
clusters: [{ name: test, cluster: { insecure-skip-tls-verify: true, server: "https://`+k.addr+`" } }]`)
}

// Call sends YAML, and returns the answer's JSON.
func (k *Kubernetes) Call(method, path, body string) ([]byte, error) {
	request, err := http.NewRequestWithContext(k.t.Context(), method, "https://"+k.addr+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header = http.Header{"Authorization": {"Bearer test"}, "Content-Type": {"application/yaml"}}
	response, err := k.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if response.StatusCode >= http.StatusMultipleChoices {
		return nil, fmt.Errorf("%s: %.1000s", response.Status, text)
	}
	return text, err
}

func (k *Kubernetes) has(path string) bool {
	_, err := k.Call(http.MethodGet, path, "")
	return err == nil
}

// Create posts a resource, and ends the test if it is refused.
func (k *Kubernetes) Create(path, resource string) []byte {
	k.t.Helper()
	created, err := k.Call(http.MethodPost, path, resource)
	if err != nil {
		k.t.Fatal(err)
	}
	return created
}

var (
	separator  = regexp.MustCompile(`(?m)^---\n`)
	typeLines  = regexp.MustCompile(`(?m)^apiVersion: (.*)\nkind: (.*)$`)
	pluralLine = regexp.MustCompile(`\n    plural: (\w+)`)
)

// Define adds the CRD of a resource of Envoy Gateway or Istio, and returns the path of such resources in a namespace.
func (k *Kubernetes) Define(resource, namespace string) (path string) {
	k.t.Helper()
	found := typeLines.FindStringSubmatch(resource)
	files, _ := filepath.Glob(filepath.Join(testbed.Root(k.t), "bin", "gateway", "crds", "*.yaml"))
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			k.t.Fatal(err)
		}
		for _, crd := range separator.Split(string(text), -1) {
			if strings.Contains(crd, "\n    kind: "+found[2]+"\n") {
				k.Create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", crd)
				path = fmt.Sprintf("/apis/%s/namespaces/%s/%s", found[1], namespace, pluralLine.FindStringSubmatch(crd)[1])
				testbed.Eventually(k.t, "the CRD of "+found[2], func() bool { return k.has(path) })
				return path
			}
		}
	}
	k.t.Fatalf("there is no CRD of %s", found[2])
	return ""
}
