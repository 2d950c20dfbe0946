package core

import (
	"errors"
	"io"
	"net/http"
	"time"
)

// observedBody keeps the time that a client takes over its body, and the faults
// in that body, from being held against the origin. A proxy reads it on another
// goroutine, even after the response.
type observedBody struct {
	io.ReadCloser
	observer *observer
	// left is the bytes still to come, or negative if that is unknown.
	left  int64
	begun bool
}

func (o *observer) watchBody(r *http.Request) {
	if r.ContentLength != 0 && r.Body != nil && r.Body != http.NoBody {
		r.Body = &observedBody{ReadCloser: r.Body, observer: o, left: r.ContentLength}
	}
}

func (b *observedBody) Read(p []byte) (int, error) {
	o := b.observer
	if b.left == 0 {
		return b.ReadCloser.Read(p)
	}
	o.withTicket(func(t *Ticket) {
		if o.awaitsClient = true; !b.begun {
			t.place.Sending()
		}
	})
	n, err := b.ReadCloser.Read(p)
	if b.begun, b.left = true, b.left-int64(n); err != nil {
		b.left = 0
	}
	o.withTicket(func(t *Ticket) {
		o.awaitsClient, o.start = false, time.Now()
		if o.badBody = err != nil && !errors.Is(err, io.EOF); b.left == 0 && !o.badBody {
			t.place.Sent()
		}
	})
	return n, err
}
