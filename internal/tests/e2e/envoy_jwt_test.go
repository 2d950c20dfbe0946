package e2e

import (
	"crypto/ed25519"
	"encoding/base64"
	"fmt"
	"net/http"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/ccguard/ccguard/internal/tests/testbed"
)

var jwtEncode = base64.RawURLEncoding.EncodeToString

func jwtKey(seed string) ed25519.PrivateKey {
	return ed25519.NewKeyFromSeed([]byte(strings.Repeat(seed, ed25519.SeedSize)))
}

// jwtSign returns a token for the example's issuer and audience, with more claims.
func jwtSign(key ed25519.PrivateKey, claims string) string {
	text := jwtEncode([]byte(`{"alg":"EdDSA"}`)) + "." + jwtEncode([]byte(`{"iss":"https://login.example.com","aud":"api.example.com",`+claims+`}`))
	return text + "." + jwtEncode(ed25519.Sign(key, []byte(text)))
}

// jwtFilters puts the example's filters around the shipped ext_authz filter, and turns the JWT ones off for /public.
func jwtFilters(t *testing.T, key ed25519.PrivateKey) func(string) string {
	jwks := testbed.WriteFile(t, filepath.Join(t.TempDir(), "jwks.json"),
		fmt.Sprintf(`{"keys":[{"kty":"OKP","crv":"Ed25519","alg":"EdDSA","x":%q}]}`, jwtEncode(key[ed25519.SeedSize:])))
	example := envoyEdit(t, "/etc/envoy/jwks.json", jwks)(testbed.Example(t, "envoy-jwt.yaml"))
	return func(config string) string {
		filter := regexp.MustCompile(`(?m)^( +)- name: envoy.filters.http.ext_authz\n(?: +[^ -].*\n)+`).FindStringSubmatch(config)
		indented := regexp.MustCompile(`(?m)^.`).ReplaceAllString(example, filter[1]+"$0")
		filters := envoyEdit(t, filter[1]+"# The ext_authz filter goes here.\n", filter[0])(indented)
		const off = `{ "@type": type.googleapis.com/envoy.config.route.v3.FilterConfig, disabled: true }`
		config = testbed.InsertYAML(t, config, "routes",
			"- { match: { prefix: /public }, route: { cluster: origin }, typed_per_filter_config: { jwt_subject: "+off+", jwt_required: "+off+" } }")
		return envoyEdit(t, append([]string{filter[0], filters}, envoyPatient...)...)(config)
	}
}

func TestEnvoyLimitsByTheSubjectOfAJWT(t *testing.T) {
	t.Parallel()
	key := jwtKey("k")
	d := testbed.StartDoor(t, testbed.EnvoyServe, testbed.DoorOptions{
		Rules: envoyEdit(t, "600/1m", "3/1m", "30/1m", "2/1m")(testbed.Example(t, "recipes/jwt.conf")),
		Clock: testbed.NewClock(t), EditEnvoy: jwtFilters(t, key),
	})
	clients := 0
	with := func(tokens ...string) testbed.Request {
		clients++
		r := testbed.Request{Client: fmt.Sprint("192.0.2.", clients), Header: http.Header{"X-Jwt-Sub": {"bob"}}}
		for _, token := range tokens {
			r.Header.Add("Authorization", "Bearer "+token)
		}
		return r
	}
	refusedBy := func(rule, what string, r testbed.Request, first ...int) {
		t.Helper()
		if got := envoyExpect(t, d, r, append(first, 429)...).Rule; got != rule {
			t.Errorf("%s was refused by %s, want %s", what, got, rule)
		}
	}

	ann := jwtSign(key, `"sub":"ann"`)
	refusedBy("subject", "a subject", with(ann), 200, 200, 200)
	refusedBy("subject", "its next token", with(jwtSign(key, `"sub":"ann","jti":"2"`)))
	twice := with(ann)
	twice.Path = "/?access_token=" + ann
	refusedBy("subject", "its token in the query too", twice)

	refusedBy("no-token", "no token", with(), 401, 401)
	refusedBy("no-token", "a malformed token", with("x"), 401, 401)
	refusedBy("no-token", "a token in two headers", with(ann, ann), 401, 401)
	refusedBy("no-token", "a forged token", with(jwtSign(jwtKey("x"), `"sub":"bob"`)), 401, 401)
	refusedBy("no-token", "an expired token", with(jwtSign(key, `"sub":"bob","exp":1`)), 401, 401)
	refusedBy("no-token", "a token with no subject", with(jwtSign(key, `"jti":"3"`)), 200, 200)
	public := with()
	public.Path = "/public"
	refusedBy("no-token", "a route without the filters", public, 200, 200)
	preflight := with()
	preflight.Method, preflight.Header["Origin"], preflight.Header["Access-Control-Request-Method"] = http.MethodOptions, []string{"https://app.example.com"}, []string{"GET"}
	envoyExpect(t, d, preflight, 200, 200, 200, 200)

	// Every request so far has claimed to be his.
	refusedBy("subject", "another subject", with(jwtSign(key, `"sub":"bob"`)), 200, 200, 200)

	d.Guard.Kill()
	envoyExpect(t, d, with("x"), 401)
	envoyExpect(t, d, with(ann), 200)
}
