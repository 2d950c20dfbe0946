package node

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"path/filepath"
	"testing"
	"time"

	"github.com/ccguard/ccguard/internal/tests/testbed"
)

// identity is a self-signed certificate for 127.0.0.1, and so its own authority.
type identity struct {
	certFile, keyFile string
	pair              tls.Certificate
	pool              *x509.CertPool
}

func newIdentity(t *testing.T) identity { return writeIdentity(t, t.TempDir()) }

func writeIdentity(t *testing.T, dir string) identity {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	must(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	must(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	must(t, err)
	write := func(name, kind string, der []byte) string {
		return testbed.WriteFile(t, filepath.Join(dir, name), string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})))
	}
	id := identity{certFile: write("cert.pem", "CERTIFICATE", cert), keyFile: write("key.pem", "PRIVATE KEY", key), pool: x509.NewCertPool()}
	id.pair, err = tls.LoadX509KeyPair(id.certFile, id.keyFile)
	must(t, err)
	id.pool.AddCert(id.pair.Leaf)
	return id
}

func (id identity) line(address, clientCA string) string {
	return fmt.Sprintf("ext_authz %s {\ntls %s %s %s\n}", address, id.certFile, id.keyFile, clientCA)
}

func (id identity) trusted(own ...tls.Certificate) *tls.Config {
	return &tls.Config{RootCAs: id.pool, Certificates: own, MinVersion: tls.VersionTLS12}
}

func TestTLSChangesUnderOpenConnections(t *testing.T) {
	h, address, dir := newHost(t, Options{}), testbed.FreeAddr(t), t.TempDir()
	accepts := func(settings *tls.Config) bool {
		ok, _ := dial(t, address, settings).check()
		return ok
	}
	first := writeIdentity(t, dir)
	h.load(rules(99, first.line(address, "")))
	early := dial(t, address, first.trusted())
	early.expect(t, true)
	if accepts(nil) {
		t.Error("plain text is accepted")
	}

	second := writeIdentity(t, dir)
	h.load(rules(99, second.line(address, "")))
	if !accepts(second.trusted()) || accepts(first.trusted()) {
		t.Error("a reload did not bring the new certificate")
	}

	testbed.WriteFile(t, second.certFile, "half a file")
	h.awaitLog("certificates not renewed")
	if !accepts(second.trusted()) {
		t.Error("a bad file took the place of a good certificate")
	}
	third := writeIdentity(t, dir)
	h.awaitLog("certificates renewed")
	if !accepts(third.trusted()) {
		t.Error("the renewed certificate is not served")
	}

	envoy := newIdentity(t)
	h.load(rules(99, third.line(address, envoy.certFile)))
	if !accepts(third.trusted(envoy.pair)) || accepts(third.trusted()) || accepts(third.trusted(first.pair)) {
		t.Error("exactly the clients of the CA must be accepted")
	}
	early.expect(t, true)
}

func TestUnixSocket(t *testing.T) {
	path := filepath.Join(t.TempDir(), "s")
	stale, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
	must(t, err)
	stale.SetUnlinkOnClose(false)
	must(t, stale.Close())
	h := newHost(t, Options{})
	h.load(rules(1, "ext_authz unix/"+path))

	for _, taken := range []string{path, testbed.WriteFile(t, path+".txt", "not a socket")} {
		r, err := newHost(t, Options{}).stage(rules(1, "ext_authz unix/"+taken))
		must(t, err)
		if err := r.Start(); err == nil || !exists(taken) {
			t.Errorf("%s was taken over", taken)
		}
	}
	dial(t, "unix:"+path, nil).expect(t, true, false)
	h.close()
	if exists(path) {
		t.Error("the socket file outlived the node")
	}
}
