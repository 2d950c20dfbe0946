package core

import (
	"bufio"
	"context"
	"errors"
	"io"
	"iter"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ccguard/ccguard/internal/requests/respond"
)

// observer is a ResponseWriter that reports the status as it is written. The
// count is then in before the client can try again. Quota headers are added then too,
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
	// leased means that the request counts as in flight, and so does a connection that is hijacked.
	leased   bool
	hijacked *hijackedConn

	// These tell `protect` how the client keeps up.
	born             time.Time
	sending, reading stopwatch
	cutOff           atomic.Bool
	// broken means that a write has failed.
	broken bool

	mu     sync.Mutex // guards what follows against the reader of the body, and CutOff
	ticket *Ticket    // nil once there is nothing to report
	start  time.Time
	// badBody means that a Read of the body failed, and returned that the handler has.
	badBody, returned bool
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
		r := Response{Status: status, Latency: time.Since(o.start), Stream: isStream(o.Header())}
		if o.sending.since.Load() != 0 || o.badBody {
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

// isStream reports whether a response goes on for as long as there are events to send.
func isStream(h http.Header) bool {
	if types := h["Content-Type"]; len(types) > 0 {
		for _, stream := range [...]string{"text/event-stream", "application/grpc", "multipart/x-mixed-replace"} {
			if strings.HasPrefix(types[0], stream) {
				return true
			}
		}
	}
	return false
}

// finish is deferred. whole says whether the handler returned, and did not panic.
func (o *observer) finish(t *Ticket, whole *bool) {
	if !*whole || o.broken {
		t.place.Abandon()
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.ticket, o.returned = nil, true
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

// write runs a step that waits for the client if that reads slowly.
func (o *observer) write(step func() error) error {
	o.observe(http.StatusOK)
	if o.cutOff.Load() {
		return errCutOff
	}
	o.begin(&o.reading)
	defer o.end(&o.reading)
	err := step()
	o.broken = o.broken || err != nil && !errors.Is(err, http.ErrNotSupported) && !errors.Is(err, http.ErrBodyNotAllowed)
	return err
}

func (o *observer) Write(p []byte) (n int, err error) {
	err = o.write(func() error {
		n, err = o.ResponseWriter.Write(p)
		return err
	})
	return n, err
}

// ReadFrom passes on a file, for sendfile. Any other reader may wait for the origin.
func (o *observer) ReadFrom(r io.Reader) (n int64, err error) {
	source := r
	if limited, ok := r.(*io.LimitedReader); ok {
		source = limited.R
	}
	w, canSend := o.ResponseWriter.(io.ReaderFrom)
	if !canSend || !isRegularFile(source) {
		o.observe(http.StatusOK)
		return io.Copy(struct{ io.Writer }{o}, r)
	}
	err = o.write(func() error {
		n, err = w.ReadFrom(r)
		return err
	})
	return n, err
}

func isRegularFile(r io.Reader) bool {
	file, ok := r.(interface{ Stat() (os.FileInfo, error) })
	if !ok {
		return false
	}
	info, err := file.Stat()
	return err == nil && info.Mode().IsRegular()
}

func (o *observer) Flush() { _ = o.FlushError() }

func (o *observer) FlushError() error {
	return o.write(http.NewResponseController(o.ResponseWriter).Flush)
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
