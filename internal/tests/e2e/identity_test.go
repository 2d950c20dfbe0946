package e2e

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/quic-go/quic-go"
	"github.com/quic-go/quic-go/http3"

	"github.com/ccguard/ccguard/internal/requests/ja4"
	"github.com/ccguard/ccguard/internal/tests/testbed"
	"github.com/ccguard/ccguard/internal/tests/testbed/browser"
	"github.com/ccguard/ccguard/internal/tests/testbed/geodb"
)

func TestAGeoDatabaseIsFollowedWithNoReload(t *testing.T) {
	t.Parallel()
	for _, kind := range []testbed.Kind{testbed.Caddy, testbed.EnvoyServe} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			d := testbed.StartDoor(t, kind, testbed.DoorOptions{
				Rules: "geo_db country.mmdb asn.mmdb\npolicy default {\nrule far {\nmatch {\ncountry AQ\nasn 64496\n}\naction deny\n}\n}",
				Files: map[string]string{
					"country.mmdb": geodb.Must(geodb.GeoLite2Country, "192.0.2.0/24 AQ 0"),
					"asn.mmdb":     geodb.Must(geodb.DBIPASN, "192.0.2.0/24 - 64496"),
				},
			})
			path := filepath.Join(d.Dir, "country.mmdb")
			status := func() int { return d.Do(testbed.Request{Client: "192.0.2.1"}).Status }
			if err := os.WriteFile(path, []byte("cut short"), 0o600); err != nil { // in place
				t.Fatal(err)
			}
			if d.Guard.WaitLog("geo_db not reloaded"); status() != http.StatusForbidden {
				t.Error("a bad file has replaced the good one")
			}
			if want := `ccguard_requests_total{policy="default",rule="far",verdict="denied"} 1`; !strings.Contains(d.Ask(testbed.Request{Path: "/metrics"}).Body, want) {
				t.Errorf("the metrics lack %s", want)
			}
			testbed.WriteFile(t, path, geodb.Must(geodb.GeoLite2Country, "192.0.2.0/24 NZ 0"))
			if d.Guard.WaitLog("geo_db reloaded"); status() != http.StatusOK {
				t.Error("the new file is not in force")
			}
		})
	}
}

// siteCertificate returns the path of a certificate with its key.
func siteCertificate(t *testing.T) string {
	return testbed.WriteFile(t, filepath.Join(t.TempDir(), "site.pem"), docsContent(t, "site.pem"))
}

// trustingTLS is for the tests' own servers.
func trustingTLS() *tls.Config {
	return &tls.Config{InsecureSkipVerify: true, ServerName: "example.com"}
}

// A tlsClient returns the body of a page at a loopback address. It claims a forged fingerprint if it can.
type tlsClient func(t *testing.T, addr, path string) string

const forgedJA4 = "t13d0000h2_000000000000_000000000000"

func fetch(t *testing.T, transport http.RoundTripper, url string) (body string, state *tls.ConnectionState) {
	t.Helper()
	r, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	if err != nil {
		t.Fatal(err)
	}
	r.Header.Set("X-JA4", forgedJA4)
	response, err := transport.RoundTrip(r)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return string(text), response.TLS
}

func goClient(edit func(*tls.Config)) tlsClient {
	return func(t *testing.T, addr, path string) string {
		config := trustingTLS()
		edit(config)
		transport := &http.Transport{TLSClientConfig: config, ForceAttemptHTTP2: true, DisableKeepAlives: true}
		if config.ClientSessionCache != nil {
			fetch(t, transport, "https://"+addr+path)
		}
		body, state := fetch(t, transport, "https://"+addr+path)
		if state.DidResume != (config.ClientSessionCache != nil) {
			t.Errorf("resumed: %t", state.DidResume)
		}
		return body
	}
}

func curlClient(t *testing.T, addr, path string) string {
	out, err := exec.CommandContext(t.Context(), testbed.Program(t, "curl"),
		"-sSk", "--noproxy", "*", "-H", "X-JA4: "+forgedJA4, "--connect-to", "::"+addr, "https://example.com"+path).CombinedOutput()
	if err != nil {
		t.Fatalf("curl: %v\n%s", err, out)
	}
	return string(out)
}

// chromiumClient resumes no session as long as it visits each server once.
func chromiumClient(t *testing.T) tlsClient {
	tab := browser.Start(t, chromedp.Flag("ignore-certificate-errors", true))
	return func(t *testing.T, addr, path string) string {
		if err := chromedp.Do(tab, chromedp.Navigate("https://"+strings.Replace(addr, "127.0.0.1", "site.test", 1)+path)); err != nil {
			t.Fatal(err)
		}
		text, err := chromedp.Run(tab, chromedp.Evaluate[string]("document.body.innerText"))
		if err != nil {
			t.Fatal(err)
		}
		return text
	}
}

// denyJA4 is a rule file that denies /denied to one fingerprint, and everything to the forged one.
func denyJA4(fingerprint string) string {
	return fmt.Sprintf("ja4_header X-JA4\ntrusted_proxies 192.0.2.1\npolicy default {\nrule library {\nmatch {\npath /denied\nja4 %s\n}\nmatch {\nja4 %s\n}\naction deny\n}\n}\n", fingerprint, forgedJA4)
}

// uncommentTLS turns on the lines of the shipped Envoy config that serve TLS.
func uncommentTLS(certificate string) func(string) string {
	return func(config string) string {
		config = regexp.MustCompile(`(?m)^#tls`).ReplaceAllString(config, "    ")
		return regexp.MustCompile(`/etc/envoy/\w+\.pem`).ReplaceAllLiteralString(config, certificate)
	}
}

func echoJA4(t *testing.T) *testbed.Origin {
	return testbed.StartOrigin(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/plain")
		fmt.Fprint(w, "ja4=", strings.Join(r.Header.Values("X-JA4"), ","))
	}))
}

func TestCaddyAndEnvoyAgreeOnJA4(t *testing.T) {
	t.Parallel()
	certificate, addr := siteCertificate(t), testbed.FreeAddr(t)
	envoy := testbed.StartDoor(t, testbed.EnvoyServe, testbed.DoorOptions{Rules: denyJA4(forgedJA4), Origin: echoJA4(t), EditEnvoy: uncommentTLS(certificate)})
	sites := fmt.Sprintf("https://%s {\ntls %[2]s %[2]s\nccguard default\nrespond served\n}", strings.TrimPrefix(addr, "127.0.0.1"), certificate)
	caddy := testbed.StartCaddy(t, testbed.CaddyOptions{Global: "ccguard {\n" + denyJA4(forgedJA4) + "}", Sites: sites})
	denyInCaddy := func(t *testing.T, fingerprint string) {
		if err := caddy.Reload("default_sni example.com\nfallback_sni example.com\nccguard {\n"+denyJA4(fingerprint)+"}", sites); err != nil {
			t.Fatal(err)
		}
	}
	other := goClient(func(c *tls.Config) { c.CipherSuites = []uint16{tls.TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256} })
	seen := map[string]string{}
	for name, client := range map[string]tlsClient{
		"curl":         curlClient,
		"Go":           goClient(func(*tls.Config) {}),
		"Go, resuming": goClient(func(c *tls.Config) { c.ClientSessionCache = tls.NewLRUClientSessionCache(1) }),
		"Go, TLS 1.2":  goClient(func(c *tls.Config) { c.MaxVersion, c.ServerName = tls.VersionTLS12, "" }),
	} {
		t.Run(name, func(t *testing.T) {
			fingerprint := strings.TrimPrefix(client(t, envoy.Addr, "/"), "ja4=")
			if t.Log(fingerprint); !ja4.Valid(fingerprint) || seen[fingerprint] != "" {
				t.Fatalf("Envoy says %q, having said %v", fingerprint, seen)
			}
			seen[fingerprint] = name
			if denyInCaddy(t, fingerprint); !strings.HasPrefix(client(t, addr, "/denied"), "Forbidden") {
				t.Errorf("Caddy's fingerprint is not Envoy's %s", fingerprint)
			}
			if err := envoy.Reload(denyJA4(fingerprint)); err != nil {
				t.Fatal(err)
			}
			if !strings.HasPrefix(client(t, envoy.Addr, "/denied"), "Forbidden") {
				t.Error("it was not denied behind Envoy")
			}
			if got := other(t, addr, "/denied") + " " + other(t, envoy.Addr, "/denied"); !strings.HasPrefix(got, "served ja4=t13") {
				t.Errorf("another client got %q", got)
			}
		})
	}

	t.Run("Chromium", func(t *testing.T) {
		chromium := chromiumClient(t)
		hello := helloOf(t, chromium)
		ours, envoys := ja4.Of(hello, false), strings.TrimPrefix(chromium(t, envoy.Addr, "/"), "ja4=")
		if envoys != ours && !slices.Contains(withGreasedSignature(hello), envoys) {
			t.Errorf("Envoy says %s, and we %s", envoys, ours)
		}
		if denyInCaddy(t, ours); !strings.Contains(chromium(t, addr, "/denied"), "Access denied") {
			t.Errorf("Caddy's fingerprint is not %s", ours)
		}
	})

	t.Run("HTTP/3", func(t *testing.T) {
		config := trustingTLS()
		config.NextProtos, config.ClientSessionCache = []string{http3.NextProtoH3}, tls.NewLRUClientSessionCache(1)
		denyInCaddy(t, quicFingerprint(t, config))
		for _, want := range []string{"Forbidden", "served"} { // resuming adds extensions
			transport := &http3.Transport{TLSClientConfig: config, Dial: quic.DialAddr} // the default dial races with its own handshake
			body, state := fetch(t, transport, "https://"+addr+"/denied")
			if _ = transport.Close(); !strings.HasPrefix(body, want) || state.DidResume != (want == "served") {
				t.Errorf("got %q, want %s; resumed: %t", body, want, state.DidResume)
			}
		}
	})
}

// helloOf returns the first ClientHello that a client sends to a server of the test's own.
func helloOf(t *testing.T, client tlsClient) *tls.ClientHelloInfo {
	var first atomic.Pointer[tls.ClientHelloInfo]
	server := httptest.NewUnstartedServer(http.NotFoundHandler())
	server.TLS = &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		first.CompareAndSwap(nil, hello)
		return server.TLS, nil
	}}
	server.StartTLS()
	defer server.Close()
	client(t, server.Listener.Addr().String(), "/")
	return first.Load()
}

// withGreasedSignature returns what Envoy 1.40 may make of a hello whose first
// signature algorithm is one of the 16 GREASE values. JA4 ignores those, but Envoy hashes this one.
func withGreasedSignature(hello *tls.ClientHelloInfo) (fingerprints []string) {
	greased := func(v uint16) bool { return v&0x0f0f == 0x0a0a }
	var extensions, signatures []string
	for _, e := range slices.Sorted(slices.Values(hello.Extensions)) {
		if e != 0 && e != 16 && !greased(e) {
			extensions = append(extensions, fmt.Sprintf("%04x", e))
		}
	}
	for _, s := range hello.SignatureSchemes {
		signatures = append(signatures, fmt.Sprintf("%04x", uint16(s)))
	}
	for i := 0; i < 16 && greased(uint16(hello.SignatureSchemes[0])); i++ {
		signatures[0] = fmt.Sprintf("%xa%[1]xa", i)
		sum := sha256.Sum256([]byte(strings.Join(extensions, ",") + "_" + strings.Join(signatures, ",")))
		fingerprints = append(fingerprints, fmt.Sprintf("%.24s%x", ja4.Of(hello, false), sum[:6]))
	}
	return fingerprints
}

// quicFingerprint shows a client's hello to a server of the test's own, since Envoy has no JA4 for QUIC.
func quicFingerprint(t *testing.T, client *tls.Config) string {
	seen := make(chan string, 1)
	server, err := quic.ListenAddr("127.0.0.1:0", &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		seen <- ja4.Of(hello, true)
		return nil, net.ErrClosed
	}}, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	if _, err := quic.DialAddrEarly(context.Background(), server.Addr().String(), client, nil); len(seen) == 0 {
		t.Fatal(err)
	}
	return <-seen
}

func TestAClientCannotNameItsJA4OverPlainHTTP(t *testing.T) {
	t.Parallel()
	for _, kind := range []testbed.Kind{testbed.Caddy, testbed.EnvoyServe} {
		d := testbed.StartDoor(t, kind, testbed.DoorOptions{Rules: denyJA4(forgedJA4)})
		if r := d.Do(testbed.Request{Client: "198.51.100.1", Header: http.Header{"X-JA4": {forgedJA4}}}); r.Status != http.StatusOK {
			t.Errorf("%s believed the client: %d", kind, r.Status)
		}
	}
}

func TestRecipeScrapers(t *testing.T) {
	t.Parallel()
	const script = "t13d1312h2_f57a46bbacb6_ab7e3b40a677"
	d, _ := recipeStart(t, testbed.Caddy, "scrapers.conf", map[string]string{
		"ipinfo_lite.mmdb": geodb.Must(geodb.IPinfo, "198.51.100.0/24 US 64496", "192.0.2.0/24 NZ 64497"),
		"hosting-asns.txt": "AS64496 Example Hosting\n", "script-ja4.txt": script + " Go\n",
	})
	if err := d.Reload(testbed.Example(t, "recipes/scrapers.conf") + "ja4_header X-JA4\n"); err != nil {
		t.Fatal(err)
	}
	// Each sends what may pass, and then what may not.
	inTurn := func(rule string, requests ...[3]string) {
		recipeAdmits(t, d, len(requests)-1, "denied", rule, func(i int) testbed.Request {
			return testbed.Request{Client: "192.0.2.1", Path: requests[i][0], Header: http.Header{"User-Agent": {requests[i][1]}, "X-JA4": {requests[i][2]}}}
		})
	}
	inTurn("named", [3]string{"/robots.txt", "CCBot/2.0"}, [3]string{"/", "Mozilla/5.0"}, [3]string{"/", "CCBot/2.0"})
	inTurn("disguised", [3]string{"/", "Go-http-client/2.0", script}, [3]string{"/", "Mozilla/5.0", script})
	recipeAdmits(t, d, 2, "challenge", "hosting", func(i int) testbed.Request { return testbed.Request{Client: fmt.Sprint("198.51.100.", i)} })
}
