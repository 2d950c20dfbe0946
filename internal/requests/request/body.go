package request

import (
	"bytes"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
)

const (
	// bodyStart is how much of a body is received before the origin is asked.
	bodyStart = 128 << 10
	// mostBuffered bounds the bodies in memory, in the whole process. Past it they go on as they come.
	mostBuffered = 64 << 20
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
	for want := min(from.ContentLength, bodyStart); b.err == nil && int64(b.start.Len()) < want && buffered.Load() < mostBuffered; {
		// Memory grows with what has come, not with what was announced.
		b.start.Grow(bytes.MinRead)
		buffered.Add(int64(b.start.Cap()) - r.bodyBytes)
		r.bodyBytes = int64(b.start.Cap())
		room := b.start.AvailableBuffer()
		var n int
		n, b.err = from.Body.Read(room[:min(int64(cap(room)), want-int64(b.start.Len()))])
		b.start.Write(room[:n])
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
	start bytes.Buffer
	err   error
}

func (b *receivedBody) Read(p []byte) (int, error) {
	switch {
	case b.start.Len() > 0:
		return b.start.Read(p)
	case b.err != nil:
		return 0, b.err
	}
	return b.ReadCloser.Read(p)
}
