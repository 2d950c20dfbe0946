package core_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ccguard/ccguard/core"
	"github.com/ccguard/ccguard/internal/defences/protect"
	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/engine/selector"
	"github.com/ccguard/ccguard/internal/language/rulefile"
)

// A protectedSite is an origin with a pool of workers, behind a policy, on a simulated clock.
// A request says in X-Takes how long it needs a worker.
type protectedSite struct {
	*testing.T
	policy  *engine.Policy
	guard   *core.Guard
	handler http.Handler
	down    atomic.Bool
	workers chan struct{}
	// most is the most requests that were at the origin at once.
	now, most atomic.Int64
	clients   sync.WaitGroup
}

// protected runs a test on policy lines, in which ";" ends a line.
func protected(t *testing.T, workers int, lines string, test func(*protectedSite)) {
	synctest.Test(t, func(t *testing.T) {
		cfg, err := rulefile.Parse("test.conf", []byte(strings.NewReplacer(";", "\n", "{", "{\n", "}", "\n}\n").Replace("policy default {"+lines+"}")))
		if err != nil {
			t.Fatal(err)
		}
		chooser := selector.Owning(engine.New(engine.Options{Now: time.Now}))
		if err := chooser.Reload(cfg); err != nil {
			t.Fatal(err)
		}
		s := &protectedSite{T: t, policy: chooser.Policy(), workers: make(chan struct{}, workers)}
		s.guard = (*core.Guard)(chooser)
		s.handler = s.guard.Middleware(http.HandlerFunc(s.origin))
		defer s.clients.Wait()
		test(s)
	})
}

func (s *protectedSite) origin(w http.ResponseWriter, r *http.Request) {
	if _, err := io.Copy(io.Discard, r.Body); err != nil {
		w.WriteHeader(http.StatusBadGateway)
		return
	}
	if s.down.Load() || r.URL.Path == "/unavailable" {
		w.WriteHeader(http.StatusServiceUnavailable)
		return
	}
	takes, err := time.ParseDuration(r.Header.Get("X-Takes"))
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	s.most.Store(max(s.most.Load(), s.now.Add(1)))
	defer s.now.Add(-1)
	s.workers <- struct{}{}
	time.Sleep(takes)
	<-s.workers
}

func peerOf(client int) netip.Addr {
	return netip.AddrFrom4([4]byte{10, byte(client >> 8), byte(client), 1})
}

func request(client int, path string, takes time.Duration) *http.Request {
	r := httptest.NewRequest(http.MethodGet, path, nil)
	r.RemoteAddr = peerOf(client).String() + ":1"
	r.Header.Set("X-Takes", takes.String())
	return r
}

func page(client int, path string, takes time.Duration) *http.Request {
	r := request(client, path, takes)
	r.Header.Set("Accept", "text/html")
	return r
}

func (s *protectedSite) do(r *http.Request) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	s.handler.ServeHTTP(w, r)
	return w
}

// together sends n requests at once, and returns how many were served.
func (s *protectedSite) together(n int, each func(i int) *http.Request) int {
	var all sync.WaitGroup
	var served atomic.Int64
	for i := range n {
		all.Go(func() {
			if s.do(each(i)).Code == http.StatusOK {
				served.Add(1)
			}
		})
	}
	all.Wait()
	return int(served.Load())
}

const visitor, firstBot = 1, 1000

// peace has one visitor browse for 15 s, and so become known.
func (s *protectedSite) peace(edit ...func(*http.Request)) {
	for range 30 {
		r := page(visitor, "/", 40*time.Millisecond)
		for _, f := range edit {
			f(r)
		}
		s.do(r)
		time.Sleep(460 * time.Millisecond)
	}
}

// flood starts ten seconds of searches from new addresses, and returns two seconds into them.
func (s *protectedSite) flood() {
	s.clients.Go(func() {
		for i := range 1000 {
			s.clients.Go(func() { s.do(request(firstBot+i, "/search", 400*time.Millisecond)) })
			time.Sleep(10 * time.Millisecond)
		}
	})
	time.Sleep(2 * time.Second)
	if status := s.status(); !status.Overloaded {
		s.Fatalf("a flood is no overload: %+v", status)
	}
}

func (s *protectedSite) status() protect.Status { return s.policy.Origin().Status() }

func TestOneVisitorsGalleryIsNoAttack(t *testing.T) {
	for _, workers := range []int{2, 8, 1000} {
		protected(t, workers, "protect", func(s *protectedSite) {
			s.peace()
			s.do(page(2, "/gallery", 40*time.Millisecond))
			if served := s.together(120, func(i int) *http.Request { return request(2, fmt.Sprintf("/thumbs/%d.jpg", i), 200*time.Millisecond) }); served != 120 {
				s.Errorf("%d workers: %d of 120 thumbnails were served", workers, served)
			}
		})
	}
}

func TestGalleriesInARowAreNoAttack(t *testing.T) {
	protected(t, 2, "protect", func(s *protectedSite) {
		s.peace()
		for i, size := range []int{20, 40, 80} {
			client := visitor + 1 + i
			s.do(page(client, "/gallery", 40*time.Millisecond))
			if served := s.together(size, func(i int) *http.Request {
				return request(client, fmt.Sprintf("/thumbs/%d.jpg", i), 200*time.Millisecond)
			}); served != size {
				s.Errorf("%d of %d thumbnails were served", served, size)
			}
		}
	})
}

func TestGalleriesAtOnceAreNoAttack(t *testing.T) {
	const visitors, size = 6, 30
	protected(t, 8, "protect", func(s *protectedSite) {
		s.peace()
		for i := range 20 {
			s.do(request(visitor, fmt.Sprintf("/thumbs/%d.jpg", i), 100*time.Millisecond))
			time.Sleep(400 * time.Millisecond)
		}
		for i := range visitors {
			s.do(page(visitor+1+i, "/gallery", 40*time.Millisecond))
		}
		if served := s.together(visitors*size, func(i int) *http.Request {
			return request(visitor+1+i%visitors, fmt.Sprintf("/thumbs/%d.jpg", i), 100*time.Millisecond)
		}); served != visitors*size {
			s.Errorf("%d of %d thumbnails were served", served, visitors*size)
		}
	})
}

func TestAnOriginWithRoomServesAnyBurst(t *testing.T) {
	for _, history := range []bool{false, true} {
		protected(t, 10_000, "protect", func(s *protectedSite) {
			if history {
				s.peace()
			}
			if served := s.together(2000, func(i int) *http.Request { return page(firstBot+i, "/news", 50*time.Millisecond) }); served != 2000 {
				s.Errorf("history %t: %d of 2000 were served", history, served)
			}
		})
	}
}

func TestLongPollsThatReconnectAtOnceAreServed(t *testing.T) {
	protected(t, 10_000, "protect", func(s *protectedSite) {
		if served := s.together(500, func(i int) *http.Request { return request(i, "/poll", 25*time.Second) }); served != 500 {
			s.Errorf("%d of 500 were served", served)
		}
	})
}

func TestAFloodOfAQuietSiteLeavesLittleAtTheOrigin(t *testing.T) {
	for name, client := range map[string]func(int) int{"a botnet": func(i int) int { return firstBot + i }, "the known visitor": func(int) int { return visitor }} {
		protected(t, 2, "protect", func(s *protectedSite) {
			s.peace()
			for i := range 1000 {
				s.clients.Go(func() { s.do(request(client(i), "/search", 400*time.Millisecond)) })
				time.Sleep(10 * time.Millisecond)
			}
			if most := s.most.Load(); most > 20 {
				s.Errorf("%s had %d searches at the origin at once", name, most)
			}
		})
	}
}

// A proxy that fails open sends the origin all that waits when ccguard is killed.
func TestAnOverloadKeepsLittleWorkWaiting(t *testing.T) {
	protected(t, 2, "protect", func(s *protectedSite) {
		s.peace()
		s.flood()
		time.Sleep(3 * time.Second)
		if waiting := s.status().Waiting; waiting == 0 || waiting > 40 { // of the 100 that come in a second
			s.Errorf("%d searches wait for two workers", waiting)
		}
	})
}

func TestSheddingIsA429ThatStartsTheAttackState(t *testing.T) {
	protected(t, 2, "protect", func(s *protectedSite) {
		s.peace()
		s.flood()
		time.Sleep(3 * time.Second) // until the first moments' work is done
		w := s.do(request(firstBot, "/search", 400*time.Millisecond))
		if w.Code != http.StatusTooManyRequests || w.Header().Get("Retry-After") == "" {
			s.Errorf("got %d with %v", w.Code, w.Header())
		}
		if stats := s.policy.Stats(); stats.Signal != "overload" || stats.Protect.Verdicts[engine.Shed] == 0 {
			s.Errorf("got %+v", stats)
		}
		if body := s.do(page(2, "/search", 400*time.Millisecond)).Body.String(); !strings.Contains(body, "data-challenge") {
			s.Errorf("a browser got %.100q", body)
		}
	})
}

func TestBeingShedCostsNoQuotaAndEarnsNoStrike(t *testing.T) {
	protected(t, 1, "protect { max_concurrency 1 }; rule r { sliding_log 2/1h; ban 1h { after 1 } }", func(s *protectedSite) {
		s.clients.Go(func() { s.do(request(2, "/slow", 2900*time.Millisecond)) })
		synctest.Wait()
		if served := s.together(5, func(int) *http.Request { return request(visitor, "/", time.Millisecond) }); served != 0 {
			s.Fatalf("%d were served past max_concurrency", served)
		}
		time.Sleep(time.Minute)
		for i, want := range []int{http.StatusOK, http.StatusOK, http.StatusTooManyRequests} {
			if got := s.do(request(visitor, "/", time.Millisecond)).Code; got != want {
				s.Errorf("request %d got %d, want %d", i, got, want)
			}
		}
	})
}

func TestRequestsThatWaitedAreStillHeldToTheRules(t *testing.T) {
	protected(t, 1, "protect { max_concurrency 1 }; rule r { sliding_log 3/1h }", func(s *protectedSite) {
		if served := s.together(10, func(int) *http.Request { return request(visitor, "/", 10*time.Millisecond) }); served != 3 {
			s.Errorf("%d were served under a limit of 3", served)
		}
		if status := s.status(); status.InFlight+status.Waiting != 0 {
			s.Errorf("places are left: %+v", status)
		}
	})
}

func TestMaxConcurrencyHoldsForEveryRank(t *testing.T) {
	protected(t, 100, "protect { max_concurrency 3; reserve 50% { path /hook } }", func(s *protectedSite) {
		s.peace()
		served := s.together(30, func(i int) *http.Request { return request(i%3, []string{"/", "/hook"}[i%2], 40*time.Millisecond) })
		if served != 30 || s.most.Load() != 3 {
			s.Errorf("%d of 30 were served, %d at once", served, s.most.Load())
		}
	})
}

func TestQueueBoundsTheWait(t *testing.T) {
	protected(t, 1, "protect { max_concurrency 1; queue 200ms }", func(s *protectedSite) {
		s.clients.Go(func() { s.do(request(2, "/slow", time.Second)) })
		synctest.Wait()
		began := time.Now()
		if code := s.do(request(visitor, "/", 0)).Code; code != http.StatusTooManyRequests || time.Since(began) != 200*time.Millisecond {
			s.Errorf("got %d after %v", code, time.Since(began))
		}
	})
}

func TestShadowHoldsAndRefusesNothing(t *testing.T) {
	for _, lines := range []string{"protect { shadow }", "shadow; protect"} {
		protected(t, 2, lines, func(s *protectedSite) {
			s.peace()
			s.flood()
			s.clients.Wait()
			stats := s.policy.Stats().Protect
			if stats.Shadow[engine.Shed] == 0 || stats.Verdicts != (engine.Verdicts{}) || s.most.Load() < 900 {
				s.Errorf("%s: got %+v, and %d requests at the origin", lines, stats, s.most.Load())
			}
		})
	}
}

func TestASessionIsKnownAtAnyAddress(t *testing.T) {
	protected(t, 2, "protect { session cookie:login_* header:X-Key }", func(s *protectedSite) {
		s.peace(func(r *http.Request) { r.Header.Set("Cookie", "theme=dark; login_5f=secret") })
		s.flood()
		for cookie, known := range map[string]uint64{"login_5f=secret; theme=light": 1, "login_5f=guess": 0, "theme=dark": 0} {
			before := s.status().Ranks[protect.Known].Served
			r := page(len(cookie), "/", 40*time.Millisecond)
			r.Header.Set("Cookie", cookie)
			if s.do(r); s.status().Ranks[protect.Known].Served-before != known {
				s.Errorf("%s: known is not %d", cookie, known)
			}
		}
	})
}

func TestReservedRequestsAreServedInAFlood(t *testing.T) {
	protected(t, 2, "protect { reserve 10% { path /hook } }", func(s *protectedSite) {
		s.peace()
		s.flood()
		for i, path := range []string{"/hook", "/robots.txt", "/.well-known/acme-challenge/token"} {
			before := s.status().Ranks[protect.Reserved].Served
			if code := s.do(page(2+i, path, 5*time.Millisecond)).Code; code != http.StatusOK || s.status().Ranks[protect.Reserved].Served != before+1 {
				s.Errorf("%s got %d, %+v", path, code, s.status().Ranks)
			}
		}
	})
}

func TestEveryWayOutEndsThePlace(t *testing.T) {
	for name, leave := range map[string]func(*protectedSite){
		"a panic": func(s *protectedSite) {
			defer func() { _ = recover() }()
			r := request(2, "/", 0)
			r.Header.Del("X-Takes")
			s.do(r)
		},
		"a broken body": func(s *protectedSite) {
			body, client := io.Pipe()
			r := request(2, "/", 0)
			r.Body, r.ContentLength = body, -1
			client.CloseWithError(io.ErrUnexpectedEOF)
			s.do(r)
		},
		"leaving the queue": func(s *protectedSite) {
			ctx, cancel := context.WithTimeout(s.Context(), time.Millisecond)
			defer cancel()
			s.together(2, func(int) *http.Request { return request(2, "/", 10*time.Millisecond).WithContext(ctx) })
		},
	} {
		protected(t, 1, "protect { max_concurrency 1 }", func(s *protectedSite) {
			leave(s)
			time.Sleep(1100 * time.Millisecond) // for which the origin is taken to work on
			if status := s.status(); status.InFlight+status.Waiting != 0 {
				s.Errorf("after %s: %+v", name, status)
			}
		})
	}
}

func TestASlowUploadHoldsNoPlaceAndIsNotLate(t *testing.T) {
	protected(t, 1, "protect { max_concurrency 1 }; under_attack { latency 1s }", func(s *protectedSite) {
		for range 30 {
			body, client := io.Pipe()
			r := request(2, "/upload", time.Millisecond)
			r.Method, r.Body, r.ContentLength = http.MethodPost, body, -1
			s.clients.Go(func() { s.do(r) })
			time.AfterFunc(3*time.Second, func() { client.Close() })
			time.Sleep(300 * time.Millisecond)
			if code := s.do(request(visitor, "/", time.Millisecond)).Code; code != http.StatusOK {
				s.Fatalf("got %d beside an upload", code)
			}
		}
		if stats := s.policy.Stats(); stats.UnderAttack {
			s.Errorf("slow uploads started the attack state: %s", stats.Signal)
		}
	})
}
