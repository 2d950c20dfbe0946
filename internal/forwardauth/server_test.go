package forwardauth

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/ccguard/ccguard/core"
	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/engine/selector"
	"github.com/ccguard/ccguard/internal/language/rulefile"
)

const (
	oneMiss = "rule misses {\nsliding_log 1/1h\ncount_status 404\n}"
	queue   = "rule queue {\nleaky_bucket 1/1s {\nqueue 10s\n}\n}"

	described = "X-Forwarded-Method: GET\r\nX-Forwarded-Uri: /\r\nX-Forwarded-For: 192.0.2.1\r\n"
	plainCall = "GET / HTTP/1.1\r\nHost: ccguard\r\n" + described + "\r\n"
)

type rig struct {
	*Server
	t      testing.TB
	logs   *observer.ObservedLogs
	events []engine.Event
	pipes  pipes
}

func newRig(t testing.TB, policy string) *rig {
	cfg, err := rulefile.Parse("test.conf", []byte("policy default {\n"+policy+"\n}"))
	if err != nil {
		t.Fatal(err)
	}
	r := &rig{t: t, pipes: make(pipes)}
	s := selector.Owning(engine.New(engine.Options{Now: time.Now, OnEvent: func(e engine.Event) {
		if e.Kind == engine.EventUnreported {
			r.events = append(r.events, e)
		}
	}}))
	if err := s.Reload(cfg); err != nil {
		t.Fatal(err)
	}
	log, logs := observer.New(zap.InfoLevel)
	r.Server, r.logs = NewServer((*core.Guard)(s), zap.New(log)), logs
	go func() { _ = r.Serve(r.pipes) }()
	t.Cleanup(func() { r.Shutdown(context.Background()) })
	return r
}

// pipes is a listener in memory, as synctest needs.
type pipes chan net.Conn

func (p pipes) Accept() (net.Conn, error) {
	if conn, ok := <-p; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (p pipes) Close() error { close(p); return nil }
func (pipes) Addr() net.Addr { return &net.UnixAddr{} }

// proxy is one connection to the server.
type proxy struct {
	net.Conn
	t  testing.TB
	in *bufio.Reader
}

func (r *rig) dial() proxy {
	near, far := net.Pipe()
	r.t.Cleanup(func() { near.Close() })
	r.pipes <- far
	return proxy{near, r.t, bufio.NewReader(near)}
}

type answer struct {
	status int
	header http.Header
	body   string
}

func (p proxy) send(call string) { go func() { _, _ = io.WriteString(p, call) }() }

func (p proxy) receive() answer {
	p.t.Helper()
	resp, err := http.ReadResponse(p.in, nil)
	if err != nil {
		p.t.Fatal(err)
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		p.t.Fatal(err)
	}
	return answer{resp.StatusCode, resp.Header, string(body)}
}

func (p proxy) ask(call string) answer {
	p.t.Helper()
	p.send(call)
	return p.receive()
}

func TestACallThatCannotBeReadIsAnsweredWithItsFault(t *testing.T) {
	r := newRig(t, oneMiss)
	for call, want := range map[string]string{
		"GET / HTTP/1.1\r\nHost: ccguard\r\n\r\n":                          "X-Forwarded-For",
		strings.Replace(plainCall, "192.0.2.1", "192.0.2.1, somebody", 1):  "X-Forwarded-For",
		strings.Replace(plainCall, "X-Forwarded-Uri", "X-Original-Uri", 1): "X-Forwarded-Uri",
	} {
		if got := r.dial().ask(call); got.status != http.StatusBadRequest || !strings.Contains(got.body, want) {
			t.Errorf("%q: %+v, want a word of %s", call, got, want)
		}
	}
}

func TestAnUnknownPolicyIsLoggedAndTheDefaultDecides(t *testing.T) {
	r := newRig(t, "rule none {\naction deny\n}")
	for range 2 {
		got := r.dial().ask(strings.Replace(plainCall, "/", "/shop", 1))
		if got.status != http.StatusForbidden || r.logs.FilterField(zap.String("policy", "shop")).Len() != 1 {
			t.Errorf("%+v, and the log %v", got, r.logs.All())
		}
	}
}

func TestAProxyThatNeverReportsIsToldOfOnce(t *testing.T) {
	r := newRig(t, "protect {\nmax_concurrency 1\n}\nunder_attack {\nlatency 1s\n}\nrule plain {\nsliding_log 9/1h\n}\n"+oneMiss)
	p := r.dial()
	for range 3 {
		if got := p.ask(plainCall); got.status != http.StatusOK || got.header.Get(verdictHeader) != "" {
			t.Errorf("%+v", got)
		}
	}
	var told []string
	for _, e := range r.events {
		told = append(told, e.Rule)
	}
	if got := strings.Join(told, " "); got != "protect under_attack misses" {
		t.Errorf("told of %q", got)
	}
}

func TestAWaitEndsWhenTheProxyHangsUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, queue)
		r.dial().ask(plainCall)
		leaving := r.dial()
		leaving.send(plainCall)
		synctest.Wait()
		leaving.Close()
		synctest.Wait()
		p, began := r.dial(), time.Now()
		for _, turn := range []time.Duration{time.Second, 2 * time.Second} {
			if got := p.ask(plainCall); got.header.Get(verdictHeader) != "delay" || time.Since(began) != turn {
				t.Errorf("after %v: %+v", time.Since(began), got)
			}
		}
	})
}

func TestShutdownAnswersHeldCallsUntilItsDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, queue)
		idle, soon, late := r.dial(), r.dial(), r.dial()
		idle.ask(plainCall)
		for _, p := range []proxy{soon, late} {
			p.send(plainCall)
			synctest.Wait()
		}
		ctx, cancel := context.WithTimeout(t.Context(), 1500*time.Millisecond)
		defer cancel()
		go r.Shutdown(ctx)
		if _, err := idle.in.ReadByte(); err == nil || ctx.Err() != nil {
			t.Errorf("an idle connection: %v, %v", err, ctx.Err())
		}
		if got := soon.receive(); got.status != http.StatusOK {
			t.Errorf("%+v", got)
		}
		if text, _ := io.ReadAll(late); strings.Contains(string(text), "200") {
			t.Errorf("past the deadline: %q", text)
		}
	})
}
