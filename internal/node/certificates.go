package node

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"sync/atomic"

	"github.com/ccguard/ccguard/internal/language/config"
)

// certificates is the TLS configuration of an ext_authz listener. It is reread when its files change.
type certificates struct {
	files   config.ExtAuthz
	stamps  [3]stamp // of the last versions tried, good or bad
	current atomic.Pointer[tls.Config]
}

type stamp struct{ size, modified int64 }

// maxPEM is far above a bundle of all public authorities.
const maxPEM = 16 << 20

func loadCertificates(files config.ExtAuthz) (*certificates, error) {
	c := &certificates{files: files}
	c.stamps = c.stat()
	return c, c.read()
}

// refresh reads the files again if one has changed. On an error, which is
// reported once, the old certificates stay.
func (c *certificates) refresh() (changed bool, err error) {
	stamps := c.stat()
	if stamps == c.stamps {
		return false, nil
	}
	c.stamps = stamps
	return true, c.read()
}

func (c *certificates) stat() (stamps [3]stamp) {
	for i, name := range []string{c.files.Cert, c.files.Key, c.files.ClientCA} {
		if info, err := os.Stat(name); err == nil {
			stamps[i] = stamp{info.Size(), info.ModTime().UnixNano()}
		}
	}
	return stamps
}

func (c *certificates) read() error {
	for _, name := range []string{c.files.Cert, c.files.Key, c.files.ClientCA} {
		if info, err := os.Stat(name); err == nil && (!info.Mode().IsRegular() || info.Size() > maxPEM) {
			return fmt.Errorf("%s must be a regular file of at most %s", name, config.Size(maxPEM))
		}
	}
	pair, err := tls.LoadX509KeyPair(c.files.Cert, c.files.Key)
	if err != nil {
		return fmt.Errorf("certificate %s with key %s: %w", c.files.Cert, c.files.Key, err)
	}
	settings := &tls.Config{Certificates: []tls.Certificate{pair}, NextProtos: []string{"h2"}, MinVersion: tls.VersionTLS12}
	if c.files.ClientCA != "" {
		pem, err := os.ReadFile(c.files.ClientCA)
		if err != nil {
			return fmt.Errorf("client CA: %w", err)
		}
		settings.ClientAuth, settings.ClientCAs = tls.RequireAndVerifyClientCert, x509.NewCertPool()
		if !settings.ClientCAs.AppendCertsFromPEM(pem) {
			return fmt.Errorf("client CA %s holds no PEM certificate", c.files.ClientCA)
		}
	}
	c.current.Store(settings)
	return nil
}
