package config

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

// The rule file's golden errors cover what that syntax can express. These need JSON or Go.
func TestValidateRefusesWhatOnlyJSONCanSay(t *testing.T) {
	rule := func(fields string) string { return `{"policies":[{"name":"p","rules":[{"name":"r",` + fields + `}]}]}` }
	const window = `"algorithm":"sliding_window","rate":"5/s",`
	for text, want := range map[string]string{
		`{"policies":[{}]}`: "is not a name",
		`{"redis":{}}`:      "URL is missing",
		`{"ext_authz":{"listen":":1","cert":"c"}}`:                  "both a certificate and a key",
		rule(`"algorithm":"fixed_window","rate":"5/s"`):             "is not an algorithm",
		rule(`"algorithm":"sliding_window"`):                        "the count of sliding_window is 0",
		rule(`"action":"challenge","rate":"5/s"`):                   "has no algorithm",
		rule(`"algorithm":"distinct","rate":"5/s"`):                 "unknown part",
		rule(window + `"burst":3`):                                  "burst belongs to token_bucket",
		rule(window + `"buckets":-1`):                               "from 2 to 120",
		rule(window + `"prefix":{"v4":24}`):                         "the IPv6 prefix is 0",
		rule(window + `"ban":{}`):                                   "ban is 0s",
		rule(window + `"match":[{}]`):                               "has no condition",
		rule(window + `"match":[{"not":[{}]}]`):                     "has no condition",
		rule(window + `"match":[{"listed":[{"part":"cookie:a"}]}]`): "needs a file",
	} {
		var c Config
		if err := json.Unmarshal([]byte(text), &c); err != nil {
			t.Fatal(err)
		}
		if err := c.Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestValidateBoundsRulesAndPolicies(t *testing.T) {
	for _, c := range []struct {
		policies, rules int
		valid           bool
	}{{1, 64, true}, {1, 65, false}, {2000, 1, true}, {2001, 0, false}, {32, 63, false}} {
		var cfg Config
		for i := range c.policies {
			p := Policy{Name: fmt.Sprint("p", i)}
			for j := range c.rules {
				p.Rules = append(p.Rules, Rule{Name: fmt.Sprint("r", j), Action: ActionChallenge})
			}
			cfg.Policies = append(cfg.Policies, p)
		}
		if err := cfg.Validate(); (err == nil) != c.valid {
			t.Errorf("%d policies of %d rules: %v", c.policies, c.rules, err)
		}
	}
}

func TestAdminNeedsATokenOffLoopback(t *testing.T) {
	for listen, open := range map[string]bool{
		"127.0.0.1:1": true, "localhost:1": true, "[::1]:1": true, "unix//run/a.sock": true, "off": true,
		":1": false, "0.0.0.0:1": false, "[::]:1": false, "192.0.2.1:1": false, "localhost.example.com:1": false,
	} {
		if err := (&Config{Admin: &Admin{Listen: listen}}).Validate(); (err == nil) != open {
			t.Errorf("%s without a token: %v", listen, err)
		}
	}
}
