package request

import (
	"net/http"
	"testing"
)

func TestAPostIsForeignUnlessItShowsThatItIsNot(t *testing.T) {
	for _, c := range []struct {
		site, origin, referer string
		get, post             bool
	}{
		{"", "", "", false, true},
		{"none", "", "", false, true},
		{"same-origin", "null", "", false, false},
		{"same-site", "", "", true, true},
		{"cross-site", "http://a.test", "", true, true},
		{"", "http://a.test", "", false, false},
		{"", "", "http://A.test/form", false, false},
		{"", "null", "http://a.test/", true, true},
		{"", "http://a.test:81", "", true, true},
		{"", "", "http://a.test.evil/a.test", true, true},
	} {
		for method, want := range map[string]bool{"GET": c.get, "POST": c.post} {
			r := Request{Method: method, Host: "a.test", Headers: http.Header{"Sec-Fetch-Site": {c.site}, "Origin": {c.origin}, "Referer": {c.referer}}}
			if r.Foreign() != want {
				t.Errorf("%s %+v: foreign is %v", method, c, !want)
			}
		}
	}
}
