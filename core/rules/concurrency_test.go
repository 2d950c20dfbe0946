package rules_test

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/ccguard/ccguard/core"
)

func expectStatus(t *testing.T, h http.Handler, want int) {
	t.Helper()
	if got := get(t.Context(), h).Code; got != want {
		t.Errorf("got %d, want %d", got, want)
	}
}

func TestARequestIsInFlightUntilItsHandlerReturnsOrPanics(t *testing.T) {
	guard := open(t, policy("default", "concurrency 1")).guard
	defer expectStatus(t, guard.Middleware(welcome), http.StatusOK)
	defer func() { _ = recover() }()
	get(t.Context(), guard.Middleware(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		welcome(w, r)
		expectStatus(t, guard.Middleware(welcome), http.StatusTooManyRequests)
		panic(http.ErrAbortHandler)
	})))
}

func TestARequestThatLeavesAQueueIsNoLongerInFlight(t *testing.T) {
	h := open(t, "policy default {\nrule a {\nconcurrency 1\n}\nrule b {\nleaky_bucket 1/50s {\nqueue 1m\n}\n}\n}").guard.Middleware(welcome)
	get(t.Context(), h)
	gone, hangUp := context.WithCancel(t.Context())
	hangUp()
	for range 2 {
		if got := get(gone, h).Code; got != 499 {
			t.Errorf("got %d, so the request never reached the queue", got)
		}
	}
}

func TestAHijackedConnectionIsInFlightUntilItIsClosed(t *testing.T) {
	guard := open(t, policy("default", "key global\nconcurrency 1")).guard
	var socket net.Conn
	upgrade := guard.Middleware(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		socket, _, _ = http.NewResponseController(w).Hijack()
	}))
	returned := make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer close(returned)
		upgrade.ServeHTTP(w, r)
	}))
	defer server.Close()
	client, err := net.Dial("tcp", server.Listener.Addr().String())
	must(t, err)
	defer client.Close()
	_, err = client.Write([]byte("GET / HTTP/1.1\r\nHost: a\r\n\r\n"))
	must(t, err)
	<-returned
	expectStatus(t, guard.Middleware(welcome), http.StatusTooManyRequests)
	must(t, socket.Close())
	expectStatus(t, guard.Middleware(welcome), http.StatusOK)
}

func TestADecisionThatPanicsLeavesNothingInFlight(t *testing.T) {
	guard := open(t, policy("default", "key global\nconcurrency 1")).guard
	defer expectStatus(t, guard.Middleware(welcome), http.StatusOK)
	defer func() {
		if recover() == nil {
			t.Error("no header was read")
		}
	}()
	// The statistics read headers, after the request has been counted.
	guard.Admit(&core.Request{HeaderFunc: func(string) []string { panic("a bug in the server") }})
}
