package respond

import (
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/ccguard/ccguard/internal/requests/request"
)

// longestUnchunked is the longest body for which net/http sets Content-Length by itself.
const longestUnchunked = 2048

// WriteBody writes a refusal's status and body, after SetHeader.
func (y *Reply) WriteBody(w http.ResponseWriter) {
	body := y.Body
	if y.packed != nil {
		y.buf = y.packed.AppendGzip(y.buf, body) // after Body, which stays as it is
		body = y.buf[len(body):]
		values := []string{"gzip", decimal(len(body))}
		h := w.Header()
		h["Content-Encoding"], h["Content-Length"] = values[:1:1], values[1:]
		y.buf = y.buf[:len(y.Body)]
	} else if len(body) > longestUnchunked || y.upload {
		w.Header()["Content-Length"] = []string{decimal(len(body))}
	}
	if y.upload {
		w.Header().Set("Connection", "close")
	}
	w.WriteHeader(y.ClientStatus())
	if len(body) > 0 {
		_, _ = w.Write(body) // a client that has gone is no error of the site's
	}
	if y.upload {
		linger(w)
	}
}

const (
	// longestSkipped is about the most of a request's body that net/http reads before it gives up the connection.
	longestSkipped = 250 << 10
	// A refused upload is waited for until it pauses for lingerPause, or has taken lingerTime or lingerBytes.
	lingerPause = 5 * time.Second
	lingerTime  = 10 * time.Minute
	lingerBytes = 1 << 30
)

var contentLength = request.HeaderName("Content-Length")

// isUpload reports whether r is a form that is too long for net/http to skip.
func isUpload(r *request.Request) bool {
	if r.Method != http.MethodPost {
		return false
	}
	length, _ := strconv.ParseInt(r.Header(contentLength), 10, 64)
	return length > longestSkipped
}

// linger discards the rest of a request that has been answered. Closing on unread
// bytes resets the connection, and Firefox then shows an error instead of the page.
func linger(w http.ResponseWriter) {
	control := http.NewResponseController(w)
	if control.Flush() != nil {
		return
	}
	conn, _, err := control.Hijack()
	if err != nil { // HTTP/2 and HTTP/3 end a request without ending its connection
		return
	}
	defer conn.Close()
	const step = 8 << 10
	for end, left := time.Now().Add(lingerTime), lingerBytes; err == nil && left > 0 && time.Now().Before(end); left -= step {
		if err = conn.SetReadDeadline(time.Now().Add(lingerPause)); err == nil {
			_, err = io.CopyN(io.Discard, conn, step)
		}
	}
}
