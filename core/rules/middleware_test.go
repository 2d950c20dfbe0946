package rules_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ccguard/ccguard/core"
	"github.com/ccguard/ccguard/internal/defences/challenge"
)

var welcome = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "Welcome") })

func get(ctx context.Context, h http.Handler, cookies ...*http.Cookie) *httptest.ResponseRecorder {
	w, r := httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, http.MethodGet, "/", nil)
	r.Header.Set("Accept", "text/html")
	for _, c := range cookies {
		r.AddCookie(c)
	}
	h.ServeHTTP(w, r)
	return w
}

func TestABrowserThatSolvesTheChallengeIsServed(t *testing.T) {
	h := open(t, policy("default", "action challenge")).guard.Middleware(welcome)
	page := get(t.Context(), h)
	pass, err := challenge.Solve(page.Body.Bytes())
	must(t, err)
	if w := get(t.Context(), h, pass); page.Code != http.StatusTooManyRequests || w.Body.String() != "Welcome" {
		t.Errorf("%d without a pass, and %d %q with one", page.Code, w.Code, w.Body)
	}
}

func TestTheChallengePageIsNotChunked(t *testing.T) {
	page := get(t.Context(), open(t, policy("default", "action challenge")).guard.Middleware(welcome))
	if got := page.Header().Get("Content-Length"); got != strconv.Itoa(page.Body.Len()) {
		t.Errorf("Content-Length %q for %d bytes", got, page.Body.Len())
	}
}

func TestAQueuedRequestIsServedOnlyIfItsWaitEndsWell(t *testing.T) {
	s := open(t, policy("default", "leaky_bucket 1/50s {\nqueue 1m\n}"))
	h := s.guard.Middleware(welcome)
	get(t.Context(), h)

	gone, hangUp := context.WithCancel(t.Context())
	hangUp()
	late, cancel := context.WithDeadline(t.Context(), time.Time{})
	defer cancel()
	for ctx, want := range map[context.Context]int{gone: 499, late: http.StatusTooManyRequests} {
		if w := get(ctx, h); w.Code != want || w.Body.String() == "Welcome" {
			t.Errorf("%v: %d %q, want %d", ctx.Err(), w.Code, w.Body, want)
		}
	}

	ticket := s.guard.Admit(&core.Request{Peer: client})
	defer ticket.Finish()
	if d := ticket.Decision(); d.Verdict != core.Delay || !d.Allowed() || d.RetryAfter < 40*time.Second || d.RetryAfter > 50*time.Second {
		t.Errorf("%+v, want the first place in the queue", d)
	}
	s.Close(t.Context())
	if err := ticket.Wait(t.Context()); err != nil || ticket.Reply().Status != 0 {
		t.Errorf("closing the file gave %v, status %d", err, ticket.Reply().Status)
	}
}

func TestTheStatusCountsAsSoonAsTheHeaderIsWritten(t *testing.T) {
	for name, c := range map[string]struct {
		status string
		begin  func(http.ResponseWriter)
	}{
		"after early hints": {"404", func(w http.ResponseWriter) { w.WriteHeader(103); w.WriteHeader(404) }},
		"write":             {"200", func(w http.ResponseWriter) { _, _ = w.Write([]byte("a")) }},
		"flush":             {"200", func(w http.ResponseWriter) { w.(http.Flusher).Flush() }},
		"sendfile":          {"200", func(w http.ResponseWriter) { _, _ = w.(io.ReaderFrom).ReadFrom(strings.NewReader("a")) }},
		"hijack": {"101", func(w http.ResponseWriter) {
			if conn, _, err := w.(http.Hijacker).Hijack(); err == nil {
				_, _ = io.WriteString(conn, "HTTP/1.1 204 No Content\r\n\r\n")
				_ = conn.Close()
			}
		}},
	} {
		guard := open(t, policy("default", "key global\nsliding_log 1/1h\ncount_status "+c.status)).guard
		counted := make(chan bool, 1)
		server := httptest.NewServer(guard.Middleware(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			before := admitted(guard)
			c.begin(w)
			counted <- before > 0 && admitted(guard) == 0
		})))
		response, err := server.Client().Get(server.URL)
		must(t, err)
		_ = response.Body.Close()
		if !<-counted {
			t.Errorf("%s: not counted while the handler ran", name)
		}
		server.Close()
	}
}

func TestAnInnerGuardsRefusalIsNotTheOriginsResponse(t *testing.T) {
	outer := open(t, policy("default", "count_status 429\nsliding_log 1/1h")).guard
	inner := open(t, policy("default", "sliding_log 1/1h")).guard
	h := outer.Middleware(inner.Middleware(welcome))
	get(t.Context(), h)
	if w := get(t.Context(), h); w.Code != http.StatusTooManyRequests || admitted(outer) == 0 {
		t.Errorf("status %d, and the outer guard says %v", w.Code, outer.DecideAddr(client).Verdict)
	}
}

func TestAResponseCountsOnceByReportOrByReceipt(t *testing.T) {
	guard := open(t, policy("default", "count_status 404\nsliding_log 3/1h")).guard
	missing := core.Response{Status: http.StatusNotFound}

	direct := guard.Admit(&core.Request{Peer: client})
	direct.Report(missing)
	direct.Report(missing)
	if receipt := direct.AppendReceipt(nil); receipt != nil {
		t.Errorf("a reported request has the receipt %q", receipt)
	}
	direct.Finish()

	for range 2 {
		later := guard.Admit(&core.Request{Peer: client})
		name, receipt := later.Policy(), string(later.AppendReceipt(nil))
		later.Report(missing)
		later.Finish()
		must(t, guard.Report(name, receipt, missing)) // a refused request would have no receipt
	}
	if admitted(guard) != 0 {
		t.Error("three responses were not all counted")
	}
}
