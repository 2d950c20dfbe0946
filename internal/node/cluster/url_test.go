package cluster

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/tests/testbed"
)

func TestBadURLIsExplainedAndNotQuoted(t *testing.T) {
	text := testbed.WriteFile(t, filepath.Join(t.TempDir(), "ca.pem"), "no certificate")
	for url, want := range map[string]string{
		"hunter2:6379":                                  "must look like",
		"http://:hunter2@host":                          "must look like",
		"redis://user:hunter2/x@host":                   "must look like",
		"redis://user:1/hunter2@host":                   "must look like",
		"redis://user:1#hunter2@host":                   "percent-encode",
		"redis://user:1?hunter2@host":                   "unknown parameter",
		"redis://:hunter2@host/-1":                      "negative",
		"redis:hunter2":                                 "names no server",
		"unix://":                                       "names no server",
		"redis://host?password=hunter2":                 "unknown parameter",
		"redis://host?db=1&db=2":                        "repeats db",
		"redis://host?sentinel_password=hunter2":        "needs master_set",
		"redis://:hunter2@host?tls_ca=/ca.pem":          "needs the scheme rediss",
		"rediss://:hunter2@host?tls_ca=ca.pem":          "absolute path",
		"rediss://:hunter2@host?tls_ca=" + text:         "no PEM certificate",
		"rediss://:hunter2@host?tls_ca=" + text + "-no": "no such file",
		"rediss://:hunter2@host?tls_key=" + text:        "go together",
		"{env.CCGUARD_TEST_UNSET}":                      "CCGUARD_TEST_UNSET",
	} {
		err := Check(config.Redis{URL: config.Secret(url), Pos: "a.conf:3"})
		if err == nil || !strings.HasPrefix(err.Error(), "a.conf:3: redis: ") || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %q", url, err, want)
		}
	}
}

func TestURLFromTheEnvironment(t *testing.T) {
	t.Setenv("CCGUARD_TEST_REDIS", "rediss://app:a%2Fb@one:26379/2?addr=two:26379&master_set=main&sentinel_username=watch&sentinel_password=c\r\n")
	o, err := clientOptions(config.Redis{URL: "{env.CCGUARD_TEST_REDIS}"})
	must(t, err)
	if !slices.Equal(o.InitAddress, []string{"one:26379", "two:26379"}) || o.Username != "app" || o.Password != "a/b" || o.SelectDB != 2 ||
		o.Sentinel.MasterSet != "main" || o.Sentinel.Username != "watch" || o.Sentinel.Password != "c" || o.Sentinel.TLSConfig == nil {
		t.Fatalf("got %+v", o)
	}
}
