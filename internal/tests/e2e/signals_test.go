package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ccguard/ccguard/internal/tests/testbed"
)

// sendInPieces writes a request with a pause between its pieces, and returns what comes back.
func sendInPieces(t *testing.T, addr string, pause time.Duration, pieces ...string) string {
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		t.Error(err)
		return ""
	}
	defer conn.Close()
	for i, piece := range pieces {
		if i > 0 {
			time.Sleep(pause)
		}
		_, _ = io.WriteString(conn, piece) // the answer may have come already
	}
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	answer, _ := io.ReadAll(conn) // a reset is an answer too
	return string(answer)
}

func TestASlowOrBrokenBodyStartsNoAttackState(t *testing.T) {
	t.Parallel()
	const rules = "policy default {\nunder_attack {\nlatency 1s\nerrors 25%\n}\n" +
		"rule seen {\nsliding_log 1/1h\ncount_status 418\nmatch {\npath /teapot\n}\n}\n}"
	for _, kind := range []testbed.Kind{testbed.Caddy, testbed.EnvoyServe, testbed.ExtProcServe} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			origin := testbed.StartOrigin(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if r.URL.Path == "/impatient" {
					_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(1100 * time.Millisecond))
				}
				status, _ := testbed.AskedAnswer(r.Header)
				if _, err := io.Copy(io.Discard, r.Body); err != nil {
					status = http.StatusInternalServerError
				}
				w.WriteHeader(status)
			}))
			clock := testbed.NewClock(t)
			d := testbed.StartDoor(t, kind, testbed.DoorOptions{Rules: rules, Origin: origin, Clock: clock, EditEnvoy: testbed.PatientEnvoy})
			attacked := func() bool {
				clock.Advance(250 * time.Millisecond)
				d.Do(testbed.Request{})
				return strings.Contains(d.Ask(testbed.Request{Path: "/metrics"}).Body, `ccguard_under_attack{policy="default"} 1`)
			}
			const post = "POST %s HTTP/1.1\r\nHost: a.test\r\nConnection: close\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n"
			var clients sync.WaitGroup
			for range 20 {
				clients.Go(func() { sendInPieces(t, d.Addr, 200*time.Millisecond, fmt.Sprintf(post, "/broken"), "zz\r\n") })
				clients.Go(func() { sendInPieces(t, d.Addr, 2200*time.Millisecond, fmt.Sprintf(post, "/late"), "0\r\n\r\n") })
				clients.Go(func() { sendInPieces(t, d.Addr, 2200*time.Millisecond, fmt.Sprintf(post, "/impatient"), "0\r\n\r\n") })
			}
			clients.Wait()
			// Reports come in order, so the others are in once this one counts.
			teapot := testbed.Request{Path: "/teapot", Header: http.Header{testbed.StatusHeader: {"418"}}}
			testbed.Eventually(t, "the reports", func() bool { return d.Do(teapot).Status == http.StatusTooManyRequests })
			if attacked() {
				t.Fatalf("the attack state started:\n%s", d.Ask(testbed.Request{Path: "/ccguard/status"}).Body)
			}
			testbed.Eventually(t, "the origin's own errors to start the state", func() bool {
				d.Do(testbed.Request{Header: http.Header{testbed.StatusHeader: {"500"}}})
				return attacked()
			})
		})
	}
}
