package core

import (
	"bufio"
	"io"
	"iter"
	"net"
	"net/http"
	"time"

	"github.com/ccguard/ccguard/internal/engine/mono"
)

// observer is a ResponseWriter that reports the status as it is written. The
// count is then in before the client can try again, and a download or a
// WebSocket is not mistaken for a slow origin. It keeps flushing, hijacking,
// pushing and sendfile working.
//
// It is not pooled, so a handler that writes after it has returned cannot reach
// another client.
type observer struct {
	http.ResponseWriter
	ticket *Ticket // nil once there is nothing to report
	start  int64
}

func (o *observer) observe(status int) {
	if t := o.ticket; t != nil {
		o.detach()
		t.Report(Response{Status: status, Latency: time.Duration(max(0, mono.Now()-o.start))})
	}
}

func (o *observer) detach() { o.ticket = nil }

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
	return conn, buffer, err
}

func (o *observer) Push(target string, options *http.PushOptions) error {
	if w, ok := o.ResponseWriter.(http.Pusher); ok {
		return w.Push(target, options)
	}
	return http.ErrNotSupported
}
