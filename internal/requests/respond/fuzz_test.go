package respond

import (
	"net/http"
	"strings"
	"testing"

	"github.com/ccguard/ccguard/internal/requests/request"
)

func FuzzAccept(f *testing.F) {
	f.Add("text/html,application/xml;q=0.9,*/*;q=0.8")
	f.Add("application/problem+json; Q=0.")
	f.Fuzz(func(t *testing.T, header string) {
		got, lower := negotiate(&request.Request{Headers: http.Header{"Accept": {header}}}), strings.ToLower(strings.ToUpper(header))
		if got.html && !strings.Contains(lower, "text/html") || got.json && !strings.Contains(lower, "json") {
			t.Errorf("%q asks for %+v", header, got)
		}
		if q := weight(header); q < 0 || q > 1000 {
			t.Errorf("%q weighs %d", header, q)
		}
	})
}
