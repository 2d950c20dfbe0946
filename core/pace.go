package core

import (
	"errors"
	"io"
	"net/http"
	"os"
	"sync/atomic"
	"time"
)

// A stopwatch sums the time for which the origin has waited for its client in one direction.
type stopwatch struct {
	// since is 0 unless it runs. Times count from the observer's birth.
	total, since atomic.Int64
}

func (o *observer) begin(s *stopwatch) { s.since.Store(max(int64(time.Since(o.born)), 1)) }

func (o *observer) end(s *stopwatch) { s.total.Add(int64(time.Since(o.born)) - s.since.Swap(0)) }

// Waited implements protect.Pace. A client that sends and reads at once is counted for the longer.
func (o *observer) Waited() (total time.Duration, sending, reading bool) {
	read := func(s *stopwatch) (running bool) {
		sum, since := time.Duration(s.total.Load()), time.Duration(s.since.Load())
		if since != 0 {
			sum += time.Since(o.born) - since
		}
		total = max(total, sum)
		return since != 0
	}
	sending, reading = read(&o.sending), read(&o.reading)
	return total, sending, reading
}

// errCutOff is what a handler's reads and writes return after CutOff.
var errCutOff = os.ErrDeadlineExceeded

// CutOff implements protect.Pace. A deadline ends the read or write in progress.
func (o *observer) CutOff() {
	o.cutOff.Store(true)
	go func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		if !o.returned {
			control, past := http.NewResponseController(o.ResponseWriter), time.Unix(1, 0)
			_, _ = control.SetReadDeadline(past), control.SetWriteDeadline(past) // without them, the next call fails
		}
	}()
}

// observedBody keeps the time that a client takes over its body, and the faults
// in that body, from being held against the origin. A proxy reads it on another
// goroutine, even after the response.
type observedBody struct {
	io.ReadCloser
	observer *observer
	// left is the bytes still to come, or negative if that is unknown.
	left int64
}

func (o *observer) watchBody(r *http.Request) {
	if r.ContentLength != 0 && r.Body != nil && r.Body != http.NoBody {
		r.Body = &observedBody{ReadCloser: r.Body, observer: o, left: r.ContentLength}
	}
}

func (b *observedBody) Read(p []byte) (n int, err error) {
	o := b.observer
	if b.left == 0 {
		return b.ReadCloser.Read(p)
	}
	if err = errCutOff; !o.cutOff.Load() {
		o.begin(&o.sending)
		n, err = b.ReadCloser.Read(p)
		o.end(&o.sending)
	}
	if b.left -= int64(n); err != nil {
		b.left = 0
	}
	o.withTicket(func(*Ticket) { o.start, o.badBody = time.Now(), err != nil && !errors.Is(err, io.EOF) })
	return n, err
}
