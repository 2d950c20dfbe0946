// Package sim plays the drill's scenarios in one process, with no sockets and
// on a simulated clock.
package sim

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ccguard/ccguard/internal/tests/drill/load"
	"github.com/ccguard/ccguard/internal/tests/drill/origin"
)

// Guard starts a guard's process before an origin. It is called inside the
// simulation, so t.Cleanup must end any goroutine that it starts.
//
// A restart calls it again: stateDir is then a copy of the old folder if
// the state survives, and empty if not. If the site is a fmt.Stringer, the timeline
// shows what it says each second.
type Guard func(t *testing.T, stateDir string, origin http.Handler) (site http.Handler)

// Bare is no guard at all.
func Bare(_ *testing.T, _ string, origin http.Handler) http.Handler { return origin }

// Run plays a scenario behind a guard, and also bare if its targets need that.
func Run(t *testing.T, s *load.Scenario, seed uint64, guard Guard) *load.Result {
	result := play(t, s, seed, guard)
	if !s.Overloads() {
		result.Bare = play(t, s, seed, Bare)
	}
	return result
}

func play(t *testing.T, s *load.Scenario, seed uint64, guard Guard) (result *load.Result) {
	synctest.Test(t, func(t *testing.T) {
		o := origin.New(s.Origin, seed)
		site := &site{t: t, guard: guard, proxy: reverseProxy(o)}
		site.Restart(false)
		result = s.Run(site, o, seed)
	})
	return result
}

// site stands for net/http's server.
type site struct {
	t        *testing.T
	guard    Guard
	proxy    http.Handler
	stateDir string
	handler  atomic.Pointer[http.Handler]
}

// Restart takes no time, and the old guard finishes the requests that it has. As after
// a kill, the new one finds only what had been written by then.
func (s *site) Restart(keepState bool) {
	old := s.stateDir
	if s.stateDir = s.t.TempDir(); keepState {
		if err := os.CopyFS(s.stateDir, os.DirFS(old)); err != nil {
			s.t.Error(err)
		}
	}
	handler := s.guard(s.t, s.stateDir, s.proxy)
	s.handler.Store(&handler)
}

func (s *site) Latency() time.Duration { return 0 }

func (s *site) Note() string {
	if guard, ok := (*s.handler.Load()).(fmt.Stringer); ok {
		return guard.String()
	}
	return ""
}

func (s *site) Do(ctx context.Context, r *load.Request) load.Response {
	target, err := url.ParseRequestURI(r.Target)
	if err != nil {
		return load.Response{Err: err}
	}
	request := http.Request{
		Method: r.Method, URL: target, RequestURI: r.Target, Host: "site.example",
		Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
		RemoteAddr: netip.AddrPortFrom(cmp.Or(r.Client, load.TrustedProxy), 50000).String(),
		Header:     r.Header, Body: http.NoBody, ContentLength: int64(r.Length),
	}
	if r.Body != nil {
		request.Body = io.NopCloser(r.Body)
		request.Header.Set("Content-Length", strconv.Itoa(r.Length))
	}
	w := &responseWriter{header: http.Header{}, sink: r.Sink, ctx: ctx, response: load.Response{Sent: time.Now()}}
	serving, cancel := context.WithCancel(ctx)
	defer cancel()
	w.serve(*s.handler.Load(), request.WithContext(serving))
	return w.response
}
