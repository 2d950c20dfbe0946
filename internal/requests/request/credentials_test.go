package request

import (
	"net/http"
	"testing"
)

func TestCredentialsHaveTheirUsualSpelling(t *testing.T) {
	authorization := part(t, "header:Authorization")
	for sent, want := range map[string]string{
		"Bearer aB":            "Bearer aB",
		"bearer aB":            "Bearer aB",
		"BEARER \t aB":         "Bearer aB",
		"bASIC aB":             "Basic aB",
		"token aB":             "Token aB",
		"dpop aB":              "DPoP aB",
		"AWS4-HMAC-SHA256 a B": "AWS4-HMAC-SHA256 a B",
		"bareKey":              "bareKey",
	} {
		r := Request{Headers: http.Header{"Authorization": {sent}}}
		if got, listed := r.Value(authorization), authorization.Normalise(sent); got != want || listed != want {
			t.Errorf("%q is %q in a request and %q in a list, want %q", sent, got, listed, want)
		}
	}
	if r := (Request{Headers: http.Header{"X-Key": {"a  b"}}}); r.Value(part(t, "header:X-Key")) != "a  b" {
		t.Error("another header's value was changed")
	}
}
