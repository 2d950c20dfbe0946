package e2e

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/ccguard/ccguard/internal/tests/testbed"
	"github.com/ccguard/ccguard/internal/tests/testbed/geodb"
)

var (
	docsBlock      = regexp.MustCompile("(?ms)^[ \t]*```(?:caddyfile\n(.*?)|json\n(\\{\\s*\"apps\".*?))^[ \t]*```")
	docsDirective  = regexp.MustCompile(`(?m)^\s*ccguard\s`)
	docsGlobalLine = regexp.MustCompile(`(?m)^\s*(policy|memory|ext_authz|forward_auth|admin|trusted_proxies\w*|client_ip_header|resolver|geo_db|ja4_header|redis|notify|state_dir|secret)\s`)
	docsPolicyLine = regexp.MustCompile(`(?m)^\s*policy\s`)
	docsSystemPath = regexp.MustCompile(`(\s|unix/|=)/(etc|var|run|srv)/`)
	docsFile       = regexp.MustCompile(`(?m)(?:^\s*(?:\w+_file|refusal_page|import)|\blisted \S+) (\S+)|([\w/.-]+\.(?:pem|crt|key|mmdb))\b`)
	docsListURL    = regexp.MustCompile(`((?:_file|listed \S+) )https://`)
	docsVariable   = regexp.MustCompile(`\{(?:env\.|\$)(\w+)\}`)
)

func docsPages(t *testing.T) []string {
	root := testbed.Root(t)
	pages, _ := filepath.Glob(filepath.Join(root, "docs", "*.md"))
	return append(pages, filepath.Join(root, "README.md"), filepath.Join(root, "xcaddy.md"))
}

func docsRead(t *testing.T, page string) string {
	t.Helper()
	text, err := os.ReadFile(page)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestEveryConfigInTheManualLoads(t *testing.T) {
	t.Parallel()
	blocks := 0
	for _, page := range docsPages(t) {
		text := docsRead(t, page)
		for _, at := range docsBlock.FindAllStringSubmatchIndex(text, -1) {
			blocks++
			line := 1 + strings.Count(text[:at[0]], "\n")
			t.Run(fmt.Sprintf("%s:%d", filepath.Base(page), line), func(t *testing.T) { docsLoad(t, string(docsBlock.ExpandString(nil, "$1$2", text, at))) })
		}
	}
	if blocks == 0 {
		t.Error("the manual has no config blocks")
	}
}

// docsLoad loads a Caddy config, a rule file, or lines of either a policy or a rule file.
func docsLoad(t *testing.T, text string) {
	t.Helper()
	dir := t.TempDir()
	text = docsSystemPath.ReplaceAllString(text, "${1}"+dir+"/$2/")
	text = docsWithoutDownloads(t, text)
	name, commands := "ccguard.conf", [][]string{{"ccguard", "check"}}
	switch {
	case strings.Contains(text, `"apps"`):
		name, commands = "caddy.json", [][]string{{"caddy", "validate"}, {"caddy", "ccguard", "check"}}
	case docsDirective.MatchString(text):
		name, commands = "Caddyfile", [][]string{{"caddy", "validate"}, {"caddy", "ccguard", "check"}}
	case !docsGlobalLine.MatchString(text):
		text = "policy default {\n" + text + "}\n"
	case !docsPolicyLine.MatchString(text):
		text += "policy default {\n}\n"
	}
	env := append(os.Environ(), "HOME="+dir, "XDG_DATA_HOME="+dir, "XDG_CONFIG_HOME="+dir)
	for _, found := range docsVariable.FindAllStringSubmatch(text, -1) {
		value := "a-value-from-the-environment"
		if strings.Contains(found[1], "URL") {
			value = "redis://127.0.0.1:1" // never dialled
		} else if strings.Contains(found[1], "WEBHOOK") {
			value = "http://127.0.0.1:1" // nor is this
		}
		env = append(env, found[1]+"="+value)
	}
	for _, found := range docsFile.FindAllStringSubmatch(text, -1) {
		file := found[1] + found[2]
		if strings.Contains(file, "://") {
			continue
		}
		if !filepath.IsAbs(file) {
			file = filepath.Join(dir, file)
		}
		if !strings.HasPrefix(file, dir+"/") {
			t.Fatalf("%s is outside /etc, /var, /run and /srv, so the test cannot supply it", file)
		}
		testbed.WriteFile(t, file, docsContent(t, file))
	}
	config := testbed.WriteFile(t, filepath.Join(dir, name), text)
	for _, words := range commands {
		cmd := exec.CommandContext(t.Context(), testbed.Program(t, words[0]), append(words[1:], "--config", config)...)
		cmd.Dir, cmd.Env = dir, env
		if out, err := cmd.CombinedOutput(); err != nil || strings.Contains(string(out), "fits only that spelling") {
			t.Errorf("%s: %v\n%s\n%s", strings.Join(words, " "), err, out, text)
		}
	}
}

// docsWithoutDownloads points the URLs of lists at a server that must never be asked.
func docsWithoutDownloads(t *testing.T, text string) string {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("%s was downloaded", r.URL) }))
	t.Cleanup(server.Close)
	return docsListURL.ReplaceAllString(text, "${1}"+server.URL+"/")
}

// docsContent stands in for a file that the manual leaves to the reader.
func docsContent(t *testing.T, file string) string {
	t.Helper()
	switch filepath.Ext(file) {
	case ".conf":
		return testbed.Example(t, "recommended.conf")
	case ".mmdb":
		return geodb.Must(geodb.IPinfo, "192.0.2.0/24 NZ 64496")
	case ".pem", ".crt", ".key": // one text serves as certificate, key and authority
		server := httptest.NewTLSServer(nil)
		defer server.Close()
		key, err := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
		if err != nil {
			t.Fatal(err)
		}
		return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})) +
			string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))
	}
	return "192.0.2.0/24\n"
}
