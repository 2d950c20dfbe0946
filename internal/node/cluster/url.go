package cluster

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/redis/rueidis"

	"github.com/ccguard/ccguard/internal/language/config"
)

const (
	// dialTimeout covers connecting and logging in. It is short, so that a
	// server that comes back is found soon.
	dialTimeout = time.Second
	// bufferSize holds a whole batch. The client's default is 512 KiB each way.
	bufferSize = 64 << 10
)

var (
	tlsParameters = []string{"tls_ca", "tls_cert", "tls_key"}
	parameters    = append([]string{"addr", "db", "master_set", "sentinel_username", "sentinel_password"}, tlsParameters...)
)

// Check reports what is wrong with the URL of cfg. It connects to nothing.
func Check(cfg config.Redis) error {
	_, err := clientOptions(cfg)
	return err
}

func clientOptions(cfg config.Redis) (rueidis.ClientOption, error) {
	var o rueidis.ClientOption
	text, err := cfg.URL.Reveal()
	if err == nil {
		o, err = parseURL(strings.TrimSpace(text))
	}
	if err != nil {
		return o, fmt.Errorf("%s: %w", strings.TrimPrefix(string(cfg.Pos)+": redis", ": "), err)
	}
	o.Dialer.Timeout = dialTimeout
	o.Sentinel.Dialer = o.Dialer
	o.ConnWriteTimeout = max(backgroundTimeout, time.Duration(cfg.Timeout))
	o.ReadBufferEachConn, o.WriteBufferEachConn = bufferSize, bufferSize
	o.PipelineMultiplex = -1 // one connection, as calls are batched already
	o.DisableCache = true
	o.DisableRetry = true // a call that failed may have run
	return o, nil
}

// parseURL never quotes the URL, nor passes on an error that might: a password
// with an unescaped character can end up in any part of it.
func parseURL(text string) (rueidis.ClientOption, error) {
	o, err := rueidis.ParseURL(text)
	if err != nil {
		return o, errors.New("the URL must look like redis://[user:password@]host:port[/db], rediss://… for TLS or unix:///path; percent-encode special characters in the password")
	}
	u, _ := url.Parse(text) // ParseURL has accepted it
	query, err := url.ParseQuery(u.RawQuery)
	switch {
	case err != nil || u.Fragment != "":
		return o, errors.New("the URL holds a stray #, ; or %: percent-encode it")
	case u.Host == "" && (u.Scheme != "unix" || u.Path == ""):
		return o, errors.New("the URL names no server: write redis://host:port")
	case o.SelectDB < 0:
		return o, errors.New("the URL's database number is negative")
	}
	for name := range query {
		switch {
		case !slices.Contains(parameters, name):
			return o, fmt.Errorf("the URL has an unknown parameter: use %s", strings.Join(parameters, ", "))
		case name != "addr" && len(query[name]) > 1:
			return o, fmt.Errorf("the URL repeats %s: keep one", name)
		case strings.HasPrefix(name, "sentinel_") && o.Sentinel.MasterSet == "":
			return o, fmt.Errorf("%s in the URL needs master_set", name)
		case slices.Contains(tlsParameters, name) && o.TLSConfig == nil:
			return o, fmt.Errorf("%s in the URL needs the scheme rediss://", name)
		case slices.Contains(tlsParameters, name) && !filepath.IsAbs(query.Get(name)):
			return o, fmt.Errorf("%s in the URL must be an absolute path", name)
		}
	}
	o.Sentinel.Username, o.Sentinel.Password = query.Get("sentinel_username"), query.Get("sentinel_password")
	o.Sentinel.TLSConfig = o.TLSConfig
	return o, loadCertificates(o.TLSConfig, query)
}

func loadCertificates(c *tls.Config, query url.Values) error {
	if query.Has("tls_ca") {
		pem, err := os.ReadFile(query.Get("tls_ca"))
		if err != nil {
			return fmt.Errorf("tls_ca: %w", err)
		}
		if c.RootCAs = x509.NewCertPool(); !c.RootCAs.AppendCertsFromPEM(pem) {
			return errors.New("tls_ca: the file holds no PEM certificate")
		}
	}
	if query.Has("tls_cert") != query.Has("tls_key") {
		return errors.New("tls_cert and tls_key in the URL go together")
	}
	if query.Has("tls_cert") {
		pair, err := tls.LoadX509KeyPair(query.Get("tls_cert"), query.Get("tls_key"))
		if err != nil {
			return fmt.Errorf("tls_cert and tls_key: %w", err)
		}
		c.Certificates = []tls.Certificate{pair}
	}
	return nil
}
