package sim

import (
	"bufio"
	"cmp"
	"context"
	"io"
	"net"
	"net/http"
	"sync"

	"github.com/ccguard/ccguard/internal/tests/drill/load"
)

// statusHungUp is what a proxy reports of a client that left before the answer.
const statusHungUp = 499

// reverseProxy ends a request as a proxy does when the client hangs up: with
// 499 before the answer's header, and by aborting the handler after it. The
// origin returns at once then, and its workers go on.
func reverseProxy(origin http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answer := &proxiedAnswer{ResponseWriter: w}
		origin.ServeHTTP(answer, r)
		switch {
		case r.Context().Err() == nil || answer.hijacked:
		case answer.begun:
			panic(http.ErrAbortHandler)
		default:
			w.WriteHeader(statusHungUp)
		}
	})
}

type proxiedAnswer struct {
	http.ResponseWriter
	begun, hijacked bool
}

func (a *proxiedAnswer) Unwrap() http.ResponseWriter { return a.ResponseWriter }

func (a *proxiedAnswer) WriteHeader(status int) {
	a.begun = true
	a.ResponseWriter.WriteHeader(status)
}

func (a *proxiedAnswer) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	a.hijacked = true
	return http.NewResponseController(a.ResponseWriter).Hijack()
}

// responseWriter hands an answer to the client, and blocks while that reads slowly.
type responseWriter struct {
	ctx      context.Context
	header   http.Header
	sink     io.Writer
	response load.Response
	hijacked bool
	reading  sync.WaitGroup // the client, on a hijacked connection
}

func (w *responseWriter) serve(h http.Handler, r *http.Request) {
	defer func() {
		switch failure := recover(); failure {
		case nil:
		case http.ErrAbortHandler:
			w.response.Err = http.ErrAbortHandler
		default:
			panic(failure)
		}
	}()
	h.ServeHTTP(w, r)
	w.reading.Wait()
	w.WriteHeader(http.StatusOK)
	w.response.Err = cmp.Or(w.response.Err, w.ctx.Err())
}

func (w *responseWriter) Header() http.Header { return w.header }

func (w *responseWriter) WriteHeader(status int) {
	if !w.hijacked && w.response.Status == 0 && w.ctx.Err() == nil {
		w.response.Status, w.response.Header = status, w.header
	}
}

func (w *responseWriter) Write(p []byte) (int, error) {
	if w.hijacked {
		return 0, http.ErrHijacked
	}
	w.WriteHeader(http.StatusOK)
	return w.sink.Write(p)
}

func (w *responseWriter) Flush() { w.WriteHeader(http.StatusOK) }

func (w *responseWriter) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	w.hijacked = true
	server, client := net.Pipe()
	w.reading.Go(func() {
		defer client.Close()
		w.response.Read(bufio.NewReader(client), w.sink)
	})
	return server, bufio.NewReadWriter(bufio.NewReader(server), bufio.NewWriter(server)), nil
}
