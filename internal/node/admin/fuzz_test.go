package admin

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func FuzzAPI(f *testing.F) {
	f.Add("ban", "", `{"key":"192.0.2.0/24","duration":"1h"}`)
	f.Add("unban", "", `{"rule":"limit","values":["192.0.2.1"]}`)
	f.Add("restore", "", `{"bans":[{"key":"192.0.2.1","until":"2031-01-01T00:00:00Z"}]}`)
	f.Add("attack", "", `{"mode":"on","policy":"api"}`)
	f.Add("top", "by=path&limit=3", "")
	f.Add("why", "address=::1", "")
	f.Add("bans", "offset=1&limit=1", "")
	f.Add("history", "span=1h", "")
	f.Fuzz(func(t *testing.T, route, query, body string) {
		r := httptest.NewRequestWithContext(t.Context(), http.MethodGet, "http://127.0.0.1/", strings.NewReader(body))
		if r.URL.Path, r.URL.RawQuery = prefix+route, query; body != "" {
			r.Method = http.MethodPost
			r.Header.Set("Content-Type", "application/json")
		}
		w := httptest.NewRecorder()
		startSite(t, "").Config.Handler.ServeHTTP(w, r)
		if isJSON := strings.Contains(w.Header().Get("Content-Type"), "json"); w.Code >= 500 || isJSON && !json.Valid(w.Body.Bytes()) {
			t.Errorf("%d: %s", w.Code, w.Body)
		}
	})
}
