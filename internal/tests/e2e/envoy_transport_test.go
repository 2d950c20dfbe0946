package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ccguard/ccguard/internal/tests/testbed"
)

// envoyCertificate writes a self-signed certificate, which is its own authority.
func envoyCertificate(t *testing.T, name string) (certFile, keyFile string) {
	t.Helper()
	must := func(der []byte, err error) []byte {
		if err != nil {
			t.Fatal(err)
		}
		return der
	}
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(nil, err)
	template := &x509.Certificate{
		DNSNames: []string{name}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
		IsCA: true, BasicConstraintsValid: true,
	}
	template.Subject.CommonName = name
	write := func(kind string, der []byte) string {
		return testbed.WriteFile(t, filepath.Join(t.TempDir(), name+".pem"), string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})))
	}
	return write("CERTIFICATE", must(x509.CreateCertificate(rand.Reader, template, template, private.Public(), private))),
		write("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(private)))
}

func TestEnvoyTransports(t *testing.T) {
	cert, key := envoyCertificate(t, "ccguard")
	envoyCert, envoyKey := envoyCertificate(t, "envoy")
	strangerCert, strangerKey := envoyCertificate(t, "envoy")
	// The path of a socket must be short, and a test's own folder may not be.
	sockets, err := os.MkdirTemp("", "ccguard") //nolint:usetesting // see above
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(sockets) })

	upstreamTLS := func(clientCert, clientKey string) string {
		var certificates string
		if clientCert != "" {
			certificates = fmt.Sprintf("{certificate_chain: {filename: %q}, private_key: {filename: %q}}", clientCert, clientKey)
		}
		return fmt.Sprintf(`{name: envoy.transport_sockets.tls, typed_config: {`+
			`"@type": type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.UpstreamTlsContext, `+
			`common_tls_context: {alpn_protocols: [h2], tls_certificates: [%s], validation_context: {trusted_ca: {filename: %q}, `+
			`match_typed_subject_alt_names: [{san_type: DNS, matcher: {exact: ccguard}}]}}}}`, certificates, cert)
	}
	server := fmt.Sprintf("tls %q %q", cert, key)
	mutual := fmt.Sprintf("%s %q", server, envoyCert)

	for _, c := range []struct {
		name, tls, transport string
		kind                 testbed.Kind
		limited              bool
	}{
		{"unix socket", "", "", testbed.EnvoyServe, true},
		{"unix socket in Caddy", "", "", testbed.EnvoyCaddy, true},
		{"TLS", server, upstreamTLS("", ""), testbed.EnvoyServe, true},
		{"mutual TLS", mutual, upstreamTLS(envoyCert, envoyKey), testbed.EnvoyServe, true},
		{"mutual TLS in Caddy", mutual, upstreamTLS(envoyCert, envoyKey), testbed.EnvoyCaddy, true},
		{"mutual TLS without a certificate", mutual, upstreamTLS("", ""), testbed.EnvoyServe, false},
		{"mutual TLS with a stranger's", mutual, upstreamTLS(strangerCert, strangerKey), testbed.EnvoyServe, false},
	} {
		t.Run(c.name, func(t *testing.T) {
			socket := filepath.Join(sockets, string(c.kind))
			listen, address := "unix/"+socket, fmt.Sprintf("pipe: { path: %q }", socket)
			edits := []string{"failure_mode_allow: true", "failure_mode_allow: false"}
			if c.tls != "" {
				addr := testbed.FreeAddr(t)
				listen = addr + " {\n" + c.tls + "\n}"
				address = "socket_address: { address: " + strings.Replace(addr, ":", ", port_value: ", 1) + " }"
				edits = append(edits, "connect_timeout: 0.25s", "connect_timeout: 10s\n      transport_socket: "+c.transport)
			}
			d := testbed.StartDoor(t, c.kind, testbed.DoorOptions{
				Rules: "ext_authz " + listen + "\n" + envoyPolicy("default", "sliding_log 1/1h"),
				EditEnvoy: func(config string) string {
					cluster := strings.Index(config, "cluster_name: ccguard\n")
					from := cluster + strings.Index(config[cluster:], "socket_address")
					to := from + strings.Index(config[from:], "\n")
					return envoyEdit(t, append(edits, envoyPatient...)...)(config[:from] + address + config[to:])
				},
			})
			if c.kind == testbed.EnvoyServe {
				d.Guard.WaitLog("serving")
			}
			if c.limited {
				envoyExpect(t, d, testbed.Request{}, 200, 429)
			} else {
				envoyExpect(t, d, testbed.Request{}, 403)
			}
		})
	}
}
