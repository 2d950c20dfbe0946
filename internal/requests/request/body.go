package request

import (
	"io"
	"net/http"
	"strings"
	"sync/atomic"
)

const (
	// bodyStart is how much of a body is received before the origin is asked.
	bodyStart = 128 << 10
	// mostBuffered bounds the bodies in memory, in the whole process. Past it only smallBody
	// is received, which is less than a connection takes anyway.
	mostBuffered, smallBody = 64 << 20, 8 << 10
)

var buffered atomic.Int64

// ExpectBody lets ReceiveBody read ahead in the body of from, and replace it. A client that
// may wait for the origin before it sends more is left alone: one that expects
// 100 Continue, and a stream, which states no length.
func (r *Request) ExpectBody(from *http.Request) {
	if from.ContentLength > 0 && from.Body != nil && from.Body != http.NoBody && from.Header["Expect"] == nil &&
		!strings.HasPrefix(from.Header.Get("Content-Type"), "application/grpc") {
		r.bodyOf = from
	}
}

// BodyPending reports whether ReceiveBody has anything to do.
func (r *Request) BodyPending() bool { return r.bodyOf != nil }

// ReceiveBody waits for the start of the body, or for all of a small one, so that a slow
// client keeps no worker of the origin waiting. The origin reads the same bytes, and
// meets the same error. ReleaseBody must follow.
func (r *Request) ReceiveBody() {
	from := r.bodyOf
	r.bodyOf = nil
	b := &receivedBody{ReadCloser: from.Body}
	for want := int(min(from.ContentLength, bodyStart)); b.err == nil && len(b.start) < want; {
		if len(b.start) == cap(b.start) { // memory grows with what has come, not with what was announced
			size := min(max(4*len(b.start), smallBody/16), want)
			if size > smallBody && buffered.Load() >= mostBuffered {
				break
			}
			b.start = append(make([]byte, 0, size), b.start...)
			buffered.Add(int64(size) - r.bodyBytes)
			r.bodyBytes = int64(size)
		}
		var n int
		n, b.err = from.Body.Read(b.start[len(b.start):cap(b.start)])
		b.start = b.start[:len(b.start)+n]
	}
	from.Body = b
}

// ReleaseBody ends the request's share of the bound on memory.
func (r *Request) ReleaseBody() {
	if r.bodyBytes != 0 {
		buffered.Add(-r.bodyBytes)
		r.bodyBytes = 0
	}
}

type receivedBody struct {
	io.ReadCloser
	start []byte
	err   error
}

func (b *receivedBody) Read(p []byte) (int, error) {
	switch {
	case len(b.start) > 0:
		n := copy(p, b.start)
		if b.start = b.start[n:]; len(b.start) == 0 {
			b.start = nil
		}
		return n, nil
	case b.err != nil:
		return 0, b.err
	}
	return b.ReadCloser.Read(p)
}
