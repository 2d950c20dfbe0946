package core_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/ccguard/ccguard/core"
)

// A stream is requests that come at a steady rate, whatever the answers are.
type stream struct{ sent, served, delayed atomic.Int64 }

func (st *stream) String() string { return fmt.Sprintf("%d of %d", st.served.Load(), st.sent.Load()) }

func (st *stream) share() float64 { return float64(st.served.Load()) / float64(st.sent.Load()) }

// stream starts one. A request counts as served if it takes at most 5 s more than it needs a worker.
func (s *protectedSite) stream(perSecond float64, length time.Duration, each func(i int) *http.Request) *stream {
	st := new(stream)
	s.clients.Go(func() {
		for i := range int(perSecond * length.Seconds()) {
			s.clients.Go(func() {
				r, began := each(i), time.Now()
				takes, _ := time.ParseDuration(r.Header.Get("X-Takes"))
				if st.sent.Add(1); s.do(r).Code == http.StatusOK && time.Since(began) < takes+5*time.Second {
					st.served.Add(1)
				}
				if time.Since(began) > takes {
					st.delayed.Add(1)
				}
			})
			time.Sleep(time.Duration(float64(time.Second) / perSecond))
		}
	})
	return st
}

// users has 40 clients load a page every 4 s.
func (s *protectedSite) users(length time.Duration) *stream {
	return s.stream(10, length, func(i int) *http.Request { return page(100+i%40, "/", 20*time.Millisecond) })
}

func (s *protectedSite) expectAllServed(streams ...*stream) {
	s.Helper()
	s.clients.Wait()
	for _, st := range streams {
		if st.share() < 1 {
			s.Errorf("%v were served: %+v", st, s.status())
		}
	}
}

func TestAFirstSyncIsSlowedAndNeverRefused(t *testing.T) {
	for _, atOnce := range []int{20, 100} {
		protected(t, 4, "protect", func(s *protectedSite) {
			s.peace()
			var served atomic.Int64
			var all sync.WaitGroup
			for range atOnce {
				all.Go(func() {
					for range 400 / atOnce {
						if s.do(request(visitor, "/files/1.doc", 200*time.Millisecond)).Code == http.StatusOK {
							served.Add(1)
						}
					}
				})
			}
			if all.Wait(); served.Load() != 400 {
				s.Errorf("%d at once: %d of 400 files were served", atOnce, served.Load())
			}
		})
	}
}

func TestManyServersFetchOnePostWithinTheCapacity(t *testing.T) {
	protected(t, 4, "protect", func(s *protectedSite) {
		s.peace()
		s.expectAllServed(s.stream(40, 30*time.Second, func(i int) *http.Request {
			return request(firstBot+i/2, []string{"/posts/1", "/media/1.jpg"}[i%2], time.Duration(118-i%2*98)*time.Millisecond)
		}))
	})
}

func TestSlowCallsMayMultiplyOnAnOriginWithRoom(t *testing.T) {
	for name, client := range map[string]func(int) int{"strangers": func(i int) int { return firstBot + i }, "known": func(i int) int { return i % 20 }} {
		t.Run(name, func(t *testing.T) {
			protected(t, 1000, "protect", func(s *protectedSite) {
				call := func(i int) *http.Request { return request(client(i), "/v1/complete", 12*time.Second) }
				before := s.stream(1, 10*time.Minute, call)
				time.Sleep(10 * time.Minute)
				s.expectAllServed(before, s.stream(7, 2*time.Minute, func(i int) *http.Request { return call(i + 1000) }))
			})
		})
	}
}

func TestLongPollsAreBackAsSoonAsTheOriginIs(t *testing.T) {
	protected(t, 1000, "protect", func(s *protectedSite) {
		var refused atomic.Int64
		end := time.Now().Add(3 * time.Minute)
		for client := range 100 {
			s.clients.Go(func() {
				for time.Sleep(time.Duration(client) * 30 * time.Millisecond); time.Now().Before(end); {
					began := time.Now()
					switch code := s.do(request(client, "/poll", 3*time.Second)).Code; {
					case code == http.StatusTooManyRequests || time.Since(began) > 4*time.Second:
						refused.Add(1)
						fallthrough
					case code != http.StatusOK:
						time.Sleep(time.Second)
					}
				}
			})
		}
		time.Sleep(2 * time.Minute)
		s.down.Store(true)
		time.Sleep(3 * time.Second)
		s.down.Store(false)
		if s.clients.Wait(); refused.Load() > 0 {
			s.Errorf("%d were refused or kept back", refused.Load())
		}
	})
}

func TestOneClientsSlowOrFailingRequestsAreItsOwn(t *testing.T) {
	for name, c := range map[string]struct {
		perSecond float64
		path      string
		takes     time.Duration
	}{"slow": {6, "/", 1200 * time.Millisecond}, "failing": {25, "/unavailable", 0}} {
		t.Run(name, func(t *testing.T) {
			protected(t, 1000, "protect", func(s *protectedSite) {
				users := s.users(2 * time.Minute)
				time.Sleep(time.Minute)
				s.stream(c.perSecond, time.Minute, func(i int) *http.Request {
					r := request(2, c.path, c.takes)
					r.Header.Set("Authorization", fmt.Sprint("Bearer ", i)) // which makes it no other client
					return r
				})
				newcomers := s.stream(5, time.Minute, func(i int) *http.Request { return page(firstBot+i, "/", 20*time.Millisecond) })
				if s.expectAllServed(users, newcomers); users.delayed.Load()+newcomers.delayed.Load() > 0 {
					s.Errorf("%d users and %d newcomers were held", users.delayed.Load(), newcomers.delayed.Load())
				}
			})
		})
	}
}

func TestAReserveIsAShareOfMeasuredTime(t *testing.T) {
	protected(t, 4, "protect", func(s *protectedSite) {
		users := s.users(2 * time.Minute)
		s.stream(1, time.Minute, func(int) *http.Request { return request(3, "/robots.txt", time.Millisecond) })
		time.Sleep(time.Minute)
		s.stream(50, time.Minute, func(int) *http.Request { return request(2, "/search/x%2f..%2f..%2frobots.txt", 400*time.Millisecond) })
		s.expectAllServed(users)
	})
}

func TestMaxConcurrencyCountsLongRequests(t *testing.T) {
	protected(t, 100, "protect { max_concurrency 4 }", func(s *protectedSite) {
		s.stream(3, time.Minute, func(i int) *http.Request { return request(i%10, "/export", 4*time.Second) })
		if s.clients.Wait(); s.most.Load() != 4 {
			s.Errorf("%d at once", s.most.Load())
		}
	})
}

func TestEachOriginIsGuardedByItself(t *testing.T) {
	protected(t, 2, "protect", func(s *protectedSite) {
		// The other origin is large, and has requests of the same kind.
		other := func(i int) {
			t := s.guard.Admit(&core.Request{Method: http.MethodGet, Target: "/search", Origin: "large", Peer: peerOf(firstBot + i)})
			defer t.Finish()
			if t.Decision().Verdict != core.Allow {
				s.Errorf("request %d to the other origin: %+v", i, t.Decision())
			}
			time.Sleep(400 * time.Millisecond)
			t.Report(core.Response{Status: http.StatusOK})
		}
		s.clients.Go(func() {
			for i := range 500 {
				s.clients.Go(func() { other(5000 + i) })
				time.Sleep(50 * time.Millisecond)
			}
		})
		s.peace()
		s.flood()
	})
}

func TestASmallBodyArrivesBeforeTheOriginIsAsked(t *testing.T) {
	for name, c := range map[string]struct {
		length int
		header []string
		early  bool
	}{
		"a form":       {200, nil, false},
		"a large file": {1 << 20, nil, true},
		"100-continue": {200, []string{"Expect", "100-continue"}, true},
		"gRPC":         {200, []string{"Content-Type", "application/grpc+proto"}, true},
		"a stream":     {-1, nil, true},
	} {
		t.Run(name, func(t *testing.T) {
			protected(t, 1, "protect", func(s *protectedSite) {
				want := bytes.Repeat([]byte("0123456789"), max(c.length, 200)/10)
				body, client := io.Pipe()
				r := httptest.NewRequest(http.MethodPost, "/", body)
				if r.ContentLength = int64(min(c.length, len(want))); c.header != nil {
					r.Header.Set(c.header[0], c.header[1])
				}
				var asked atomic.Bool
				s.clients.Go(func() {
					s.guard.Middleware(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
						asked.Store(true)
						if got, err := io.ReadAll(r.Body); err != nil || !bytes.Equal(got, want) {
							s.Errorf("the origin got %d of %d bytes: %v", len(got), len(want), err)
						}
					})).ServeHTTP(httptest.NewRecorder(), r)
				})
				_, _ = client.Write(want[:len(want)-1])
				if time.Sleep(time.Minute); asked.Load() != c.early {
					s.Errorf("before the last byte, the origin was asked: %t", asked.Load())
				}
				_, _ = client.Write(want[len(want)-1:])
				client.Close()
			})
		})
	}
}

func TestTheOriginMeetsTheErrorOfABodyThatWasReadAhead(t *testing.T) {
	protected(t, 1, "protect", func(s *protectedSite) {
		r := request(2, "/", 0)
		r.Body, r.ContentLength = io.NopCloser(io.MultiReader(strings.NewReader("a"), iotest.ErrReader(io.ErrUnexpectedEOF))), 10
		if code := s.do(r).Code; code != http.StatusBadGateway {
			s.Errorf("got %d", code)
		}
	})
}

func TestNoClientKeepsOthersFormsFromArrivingFirst(t *testing.T) {
	protected(t, 100, "protect", func(s *protectedSite) {
		post := func(client, length, sent int) {
			body, sender := io.Pipe()
			r := request(client, "/form", time.Second)
			r.Method, r.Body, r.ContentLength = http.MethodPost, body, int64(length)
			time.AfterFunc(time.Minute, func() { sender.CloseWithError(io.ErrUnexpectedEOF) })
			s.clients.Go(func() { s.do(r) })
			s.clients.Go(func() { _, _ = sender.Write(make([]byte, sent)) })
			synctest.Wait()
		}
		for range 520 {
			post(2, 128<<10, 128<<10-1)
		}
		before := s.status().Ranks
		if post(3, 200, 199); s.status().Ranks != before {
			s.Error("a form that has not arrived was let on")
		}
	})
}

func TestWorkBehindAPipeIsTheOrigins(t *testing.T) {
	pipe, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer pipe.Close()
	fmt.Fprint(w, "text")
	w.Close()
	file, err := os.Open(os.Args[0])
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	protected(t, 1, "protect", func(s *protectedSite) {
		for source, sendfile := range map[*os.File]bool{pipe: false, file: true} {
			w := &sendfileRecorder{ResponseRecorder: httptest.NewRecorder()}
			s.guard.Middleware(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				_, _ = io.CopyN(w, source, 4)
			})).ServeHTTP(w, request(2, "/", 0))
			if w.used != sendfile || w.Body.Len() != 4 {
				s.Errorf("%s: %d bytes, passed on whole: %t", source.Name(), w.Body.Len(), w.used)
			}
		}
	})
}

type sendfileRecorder struct {
	*httptest.ResponseRecorder
	used bool
}

func (w *sendfileRecorder) ReadFrom(r io.Reader) (int64, error) {
	w.used = true
	return io.Copy(w.ResponseRecorder, r)
}

func TestTheServerGetsToRemoveAFormsFiles(t *testing.T) {
	protected(t, 1, "protect", func(s *protectedSite) {
		r := httptest.NewRequest(http.MethodPost, "/", strings.NewReader("--b\r\nContent-Disposition: form-data; name=a\r\n\r\n1\r\n--b--\r\n"))
		r.Header.Set("Content-Type", "multipart/form-data; boundary=b")
		s.guard.Middleware(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { r.FormValue("a") })).ServeHTTP(httptest.NewRecorder(), r)
		if r.MultipartForm == nil {
			s.Error("the server's request has no form")
		}
	})
}

func TestOneKindsChangeIsNoCongestion(t *testing.T) {
	for name, takes := range map[string]func(i int) time.Duration{
		"a dependency slows": func(i int) time.Duration { return time.Duration(50+min(i/1200, 1)*2950) * time.Millisecond },
		"times vary a hundredfold": func(i int) time.Duration {
			return time.Duration(1e8 * math.Exp(1.3*rand.New(rand.NewPCG(1, uint64(i))).NormFloat64()))
		},
	} {
		t.Run(name, func(t *testing.T) {
			protected(t, 1000, "protect", func(s *protectedSite) {
				s.expectAllServed(s.users(3*time.Minute), s.stream(20, 3*time.Minute, func(i int) *http.Request { return page(firstBot+i, "/shop", takes(i)) }))
			})
		})
	}
}

func TestASlowPageMayBecomePopularOnAnOriginWithRoom(t *testing.T) {
	protected(t, 1000, "protect", func(s *protectedSite) {
		users := s.users(3 * time.Minute)
		time.Sleep(2 * time.Minute)
		s.expectAllServed(users, s.stream(20, time.Minute, func(i int) *http.Request { return page(firstBot+i, "/report", 3*time.Second) }))
	})
}

func TestClientsWhoLeaveTheQueueAreNoAttack(t *testing.T) {
	protected(t, 1, "protect { max_concurrency 1 }", func(s *protectedSite) {
		s.clients.Go(func() { s.do(request(2, "/slow", 20*time.Second)) })
		synctest.Wait()
		for i := range 200 {
			ctx, cancel := context.WithTimeout(s.Context(), 50*time.Millisecond)
			s.do(request(firstBot+i, "/", 0).WithContext(ctx))
			cancel()
		}
		if stats := s.policy.Stats(); stats.UnderAttack {
			s.Errorf("got %+v", stats)
		}
	})
}
