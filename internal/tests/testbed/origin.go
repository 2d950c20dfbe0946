package testbed

import (
	"cmp"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync/atomic"
	"time"
)

// A request tells the default origin how to answer with these headers.
const (
	StatusHeader  = "X-Origin-Status"  // such as "404"
	LatencyHeader = "X-Origin-Latency" // such as "50ms", of real time
)

// OriginPage is what the default origin answers.
const OriginPage = `<!doctype html><title>Origin</title><link rel="icon" href="data:,"><p id="origin">Served by the origin.</p>`

// Origin is the site behind a proxy.
type Origin struct {
	Addr   string // host:port
	hits   atomic.Int64
	server *httptest.Server
}

// StartOrigin serves h, or OriginPage on every path if h is nil.
func StartOrigin(t T, h http.Handler) *Origin {
	if h == nil {
		h = http.HandlerFunc(answerAsAsked)
	}
	o := &Origin{}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		o.hits.Add(1)
		h.ServeHTTP(w, r)
	}))
	server.Config.Protocols = new(http.Protocols)
	server.Config.Protocols.SetHTTP1(true)
	server.Config.Protocols.SetUnencryptedHTTP2(true) // for gRPC
	server.Start()
	t.Cleanup(func() {
		o.HangUp()
		server.Close()
	})
	o.Addr, o.server = server.Listener.Addr().String(), server
	return o
}

// HangUp closes the connections that proxies keep to the origin.
func (o *Origin) HangUp() { o.server.CloseClientConnections() }

// Hits returns the number of requests that have reached the origin.
func (o *Origin) Hits() int { return int(o.hits.Load()) }

// AskedAnswer returns the status and latency that a request asks of the default origin.
func AskedAnswer(h http.Header) (status int, latency time.Duration) {
	status, _ = strconv.Atoi(h.Get(StatusHeader))
	latency, _ = time.ParseDuration(h.Get(LatencyHeader))
	return cmp.Or(status, http.StatusOK), latency
}

func answerAsAsked(w http.ResponseWriter, r *http.Request) {
	status, latency := AskedAnswer(r.Header)
	time.Sleep(latency)
	for _, name := range decisionHeaders { // from Traefik
		w.Header()[name] = r.Header[name]
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	_, _ = io.WriteString(w, OriginPage)
}
