package core

import (
	"bufio"
	"context"
	"errors"
	"io"
	"iter"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/ccguard/ccguard/internal/requests/respond"
)

// observer is a ResponseWriter that reports the status as it is written. The
// count is then in before the client can try again, and a download or a
// WebSocket is not mistaken for a slow origin. Quota headers are added then too,
// when the origin's own are known. It keeps flushing, hijacking, pushing and
// sendfile working.
//
// It is not pooled, so a handler that writes after it has returned cannot reach
// another client.
type observer struct {
	http.ResponseWriter
	request *http.Request
	// detached spares each Write the lock.
	detached bool
	// leased means that the request counts as under way, and so does a connection that is hijacked.
	leased   bool
	hijacked *hijackedConn

	mu     sync.Mutex // guards what follows against the reader of the body
	ticket *Ticket    // nil once there is nothing to report
	start  time.Time
	// awaitsClient means that a Read of the body is in progress, and badBody that one failed.
	awaitsClient, badBody bool
}

func (o *observer) withTicket(f func(*Ticket)) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.ticket != nil {
		f(o.ticket)
	}
}

func (o *observer) observe(status int) {
	if o.detached {
		return
	}
	o.withTicket(func(t *Ticket) {
		r := Response{Status: status, Latency: time.Since(o.start)}
		if o.awaitsClient || o.badBody {
			r.Latency = -1
		}
		// A proxy answers with a 5xx of its own when the client breaks off.
		if status >= http.StatusInternalServerError && (r.Latency < 0 || errors.Is(o.request.Context().Err(), context.Canceled)) {
			r.Status = respond.StatusClientGone
		}
		t.Report(r)
		t.addHeader(o.ResponseWriter)
	})
	o.detach()
}

func (o *observer) detach() {
	if !o.detached {
		o.detached = true
		o.withTicket(func(*Ticket) { o.ticket = nil })
	}
}

// observersOf yields the observers that w is or wraps.
func observersOf(w http.ResponseWriter) iter.Seq[*observer] {
	return func(yield func(*observer) bool) {
		for {
			if o, ok := w.(*observer); ok && !yield(o) {
				return
			}
			wrapper, ok := w.(interface{ Unwrap() http.ResponseWriter })
			if !ok {
				return
			}
			w = wrapper.Unwrap()
		}
	}
}

func (o *observer) Unwrap() http.ResponseWriter { return o.ResponseWriter }

func (o *observer) WriteHeader(status int) {
	if status >= http.StatusOK || status == http.StatusSwitchingProtocols {
		o.observe(status)
	}
	o.ResponseWriter.WriteHeader(status)
}

func (o *observer) Write(p []byte) (int, error) {
	o.observe(http.StatusOK)
	return o.ResponseWriter.Write(p)
}

func (o *observer) ReadFrom(r io.Reader) (int64, error) {
	o.observe(http.StatusOK)
	if w, ok := o.ResponseWriter.(io.ReaderFrom); ok {
		return w.ReadFrom(r)
	}
	return io.Copy(o.ResponseWriter, r)
}

func (o *observer) Flush() { _ = o.FlushError() }

func (o *observer) FlushError() error {
	o.observe(http.StatusOK)
	return http.NewResponseController(o.ResponseWriter).Flush()
}

func (o *observer) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffer, err := http.NewResponseController(o.ResponseWriter).Hijack()
	if err == nil {
		o.observe(http.StatusSwitchingProtocols)
	}
	if err == nil && o.leased {
		o.hijacked = &hijackedConn{Conn: conn}
		conn = o.hijacked
	}
	return conn, buffer, err
}

func (o *observer) Push(target string, options *http.PushOptions) error {
	if w, ok := o.ResponseWriter.(http.Pusher); ok {
		return w.Push(target, options)
	}
	return http.ErrNotSupported
}
