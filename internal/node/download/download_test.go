package download

import (
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/ccguard/ccguard/internal/requests/lists"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// rig is a publisher whose URL has a secret in every place, and a feed on a clock of its own.
type rig struct {
	*testing.T
	*feed
	url, dir string
	clock    time.Time
	logs     *observer.ObservedLogs

	mu      sync.Mutex
	handler http.HandlerFunc
	asked   []http.Header
}

func newRig(t *testing.T) *rig {
	r := &rig{T: t, dir: t.TempDir(), clock: time.Unix(2e9, 0)}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		r.mu.Lock()
		handler := r.handler
		r.asked = append(r.asked, req.Header)
		r.mu.Unlock()
		handler(w, req)
	}))
	t.Cleanup(server.Close)
	r.url = "http://me:hunter2@" + server.Listener.Addr().String() + "/hunter2/list?key=hunter2"
	r.publish("192.0.2.1")
	r.restart()
	return r
}

func listAt(t *testing.T, library *lists.Library, url string) *lists.List {
	t.Helper()
	if _, err := library.Members(url); err != nil {
		t.Fatal(err)
	}
	return library.All()[0]
}

// restart forgets all but the stored copy.
func (r *rig) restart() {
	sink, logs := observer.New(zap.InfoLevel)
	list := listAt(r.T, new(lists.Library), r.url)
	r.feed = &feed{list: list, path: copyPath(r.dir, list), client: client, now: func() time.Time { return r.clock }, log: zap.New(sink)}
	r.logs = logs
	r.restore()
}

func (r *rig) serve(h http.HandlerFunc) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.handler = h
}

func (r *rig) publish(addresses ...string) {
	r.serve(func(w http.ResponseWriter, req *http.Request) {
		w.Header().Set("ETag", fmt.Sprintf(`"%d"`, len(addresses)))
		http.ServeContent(w, req, "", time.Unix(1e9+int64(len(addresses)), 0), strings.NewReader(strings.Join(addresses, "\n")))
	})
}

func (r *rig) requests() []http.Header {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.asked
}

// after moves the clock, and checks the requests so far and the entries in force.
func (r *rig) after(d time.Duration, requests, entries int) {
	r.Helper()
	r.clock = r.clock.Add(d)
	r.update(r.Context())
	if got, _ := r.list.Size(); got != entries || len(r.requests()) != requests {
		r.Fatalf("%d requests and %d entries, want %d and %d\n%s", len(r.requests()), got, requests, entries, r.logged())
	}
}

func (r *rig) logged() string {
	var text string
	for _, e := range r.logs.All() {
		text += fmt.Sprintln(e.Message, e.ContextMap())
	}
	return text
}

const early, late = 3*time.Hour - time.Second, 5 * time.Hour

func TestAListIsAskedForEveryFewHoursAndOnlyIfChanged(t *testing.T) {
	r := newRig(t)
	r.after(0, 1, 1)
	r.after(early, 1, 1)
	r.after(late-early, 2, 1)
	if h := r.requests()[1]; h.Get("If-None-Match") != `"1"` || h.Get("If-Modified-Since") == "" || strings.Count(r.logged(), "\n") != 1 {
		t.Errorf("asked with %v, and logged:\n%s", h, r.logged())
	}
	r.publish("192.0.2.1", "192.0.2.2")
	r.after(late, 3, 2)
	other := newRig(t)
	if other.after(r.clock.Sub(other.clock), 1, 1); other.due.Equal(r.due) {
		t.Error("two nodes will ask at the same moment")
	}
}

func TestABadDownloadKeepsTheLastGoodCopyAndItsSecrets(t *testing.T) {
	body := func(text string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, text) }
	}
	for want, handler := range map[string]http.HandlerFunc{
		"answered 503": func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, "192.0.2.9", http.StatusServiceUnavailable)
		},
		"no entries":           body("# none today\n"),
		":2: … is not an":      body("192.0.2.9\nbad key hunter2"),
		"a web page":           body("<html>hunter2"),
		"no list of addresses": body(`{"error":"hunter2"}`),
		"EOF":                  func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		"failed to parse Location": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Location", "http://[hunter2")
			w.WriteHeader(http.StatusFound)
		},
		"broke off": func(w http.ResponseWriter, req *http.Request) {
			w.Header().Set("Content-Length", "99")
			body("192.0.2.0/2")(w, req)
		},
		"at most 128 MiB": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Encoding", "gzip")
			z, _ := gzip.NewWriterLevel(w, gzip.BestSpeed)
			for blank := make([]byte, 1<<20); ; {
				if _, err := z.Write(blank); err != nil {
					return
				}
			}
		},
	} {
		r := newRig(t)
		r.publish("192.0.2.1", "192.0.2.2", "192.0.2.3")
		r.after(0, 1, 3)
		r.serve(handler)
		r.after(late, 2, 3)
		if got := r.logged(); !strings.Contains(got, want) || strings.Contains(got, "hunter2") {
			t.Errorf("want %q and no secret in:\n%s", want, got)
		}
		if r.restart(); r.have.ETag != `"3"` {
			t.Errorf("%s: the stored copy has %+v", want, r.have)
		}
	}
}

func TestFailuresAreRetriedLessAndLessOften(t *testing.T) {
	r := newRig(t)
	r.serve(http.NotFound)
	r.after(0, 1, 0)
	r.after(7*time.Second, 1, 0)
	r.after(6*time.Second, 2, 0)
	r.after(14*time.Second, 2, 0)
	for i := range 12 {
		r.after(38*time.Minute, 3+i, 0)
	}
	r.after(22*time.Minute, 14, 0)
	r.publish("192.0.2.1")
	r.after(16*time.Minute, 15, 1)
}

func TestTheStoredCopyServesARestart(t *testing.T) {
	r := newRig(t)
	r.after(0, 1, 1)
	r.after(late, 2, 1)
	r.serve(http.NotFound)
	r.restart()
	r.after(early, 2, 1) // the 304 made it recent
	r.after(late, 3, 1)

	if err := os.WriteFile(r.path, []byte("{\"etag\":\"\\\"1\\\"\"}\nnonsense"), 0o600); err != nil {
		t.Fatal(err)
	}
	r.publish("192.0.2.1")
	r.restart()
	r.after(0, 4, 1) // a damaged copy's version is not offered
}

func TestAListThatCannotBeStoredIsInForceAndStoredLater(t *testing.T) {
	r := newRig(t)
	obstacle := r.dir + "/lists"
	if err := os.WriteFile(obstacle, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	r.after(0, 1, 1)
	if err := os.Remove(obstacle); err != nil || !strings.Contains(r.logged(), "list not stored") {
		t.Fatal(err, r.logged())
	}
	r.after(late, 2, 1)
	r.restart()
	r.after(0, 2, 1)
}

func TestAStalledDownloadTimesOut(t *testing.T) {
	r := newRig(t)
	r.serve(func(w http.ResponseWriter, req *http.Request) {
		_, _ = io.WriteString(w, "192.0.2.1\n")
		_ = http.NewResponseController(w).Flush()
		<-req.Context().Done()
	})
	r.client = new(*client)
	r.client.Timeout /= 1000
	r.update(t.Context())
	if _, loaded := r.list.Size(); loaded || !strings.Contains(r.logged(), "Timeout") {
		t.Error(loaded, r.logged())
	}
}

// redirector stands in for the network. It sends each request for /first on, and has a list everywhere else.
type redirector struct {
	to    string
	asked []*http.Request
}

func (m *redirector) RoundTrip(req *http.Request) (*http.Response, error) {
	m.asked = append(m.asked, req)
	w := httptest.NewRecorder()
	if req.URL.Path == "/first" {
		http.Redirect(w, req, m.to, http.StatusFound)
	}
	_, _ = w.WriteString("192.0.2.1")
	return w.Result(), nil
}

func TestRedirectsKeepToTheRulesOfAURL(t *testing.T) {
	for _, c := range []struct {
		from, to string
		requests int
		want     string
	}{
		{"https://a.example", "https://b.example/", 2, "<nil>"},
		{"http://127.0.0.1", "http://[::1]/", 2, "<nil>"},
		{"https://a.example", "http://a.example/", 1, "must start with https://"},
		{"http://127.0.0.1", "http://b.example/", 1, "must start with https://"},
		{"https://a.example", "http://localhost/", 1, "may not redirect to this machine"},
		{"https://a.example", "/first", 1 + maxRedirects, "more than 5 redirects"},
	} {
		network, mocked := &redirector{to: c.to}, *client
		mocked.Transport = network
		_, _, err := fetch(t.Context(), &mocked, listAt(t, new(lists.Library), c.from+"/first?key=hunter2"), version{})
		if !strings.Contains(fmt.Sprint(err), c.want) || len(network.asked) != c.requests || network.asked[c.requests-1].Referer() != "" {
			t.Errorf("%+v: %v after %d requests", c, err, len(network.asked))
		}
	}
}

func TestAStartGoesOnWithoutASlowListAndAReloadSharesItsDownload(t *testing.T) {
	r := newRig(t)
	answer := make(chan struct{})
	r.serve(func(w http.ResponseWriter, _ *http.Request) {
		<-answer
		_, _ = io.WriteString(w, "192.0.2.1")
	})
	follower, old := NewFollower(r.now, r.log), new(lists.Library)
	list := listAt(t, old, r.url)
	releaseOld := follower.Follow(old.All(), "")

	next := old.Successor()
	members, _ := next.Members(r.url)
	defer follower.Follow(next.All(), "")()
	releaseOld()
	close(answer)
	<-follower.running[feedID{list, ""}].tried
	if members.Lookup(netip.MustParseAddr("192.0.2.1")) != lists.Allowed || len(r.requests()) != 1 || !strings.Contains(r.logged(), "is empty until") {
		t.Errorf("%d requests\n%s", len(r.requests()), r.logged())
	}
}
