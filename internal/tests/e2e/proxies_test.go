package e2e

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/ccguard/ccguard/internal/tests/testbed"
)

func TestACDNIsNotOneClientWhileItsListCannotBeDownloaded(t *testing.T) {
	t.Parallel()
	publisher := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(publisher.Close)
	rules := "trusted_proxies_file " + publisher.URL + "\n" + envoyPolicy("default", "sliding_log 1/1m\nban 1h {\nafter 1\n}")
	for _, kind := range []testbed.Kind{testbed.Caddy, testbed.EnvoyServe} {
		d := testbed.StartDoor(t, kind, testbed.DoorOptions{Rules: rules, EditEnvoy: envoyEdit(t, envoyPatient...)})
		var got []string
		for _, client := range []string{"192.0.2.1", "192.0.2.1", "192.0.2.2", "192.0.2.3"} {
			got = append(got, d.Do(testbed.Request{Client: client}).Verdict)
		}
		if strings.Join(got, " ") != "allow banned allow allow" {
			t.Errorf("%s: %q", kind, got)
		}
	}
}
