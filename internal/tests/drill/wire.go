package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ccguard/ccguard/internal/tests/drill/load"
)

const (
	// maxOpen bounds the requests in flight at one door. It is more than the
	// largest flood sends while a guard holds a request for a second.
	maxOpen = 8000
	// maxIdle is less than any proxy keeps an idle connection.
	maxIdle     = 30 * time.Second
	dialTimeout = 5 * time.Second
)

var errTooManyOpen = errors.New("too many requests are in flight")

// connections sends requests as a trusted proxy on loopback would. It does
// without http.Transport, which would take as much of the machine as the door.
type connections struct {
	addr string
	// buffersBodies is true of nginx.
	buffersBodies bool
	open          atomic.Int64

	mu   sync.Mutex
	idle []*wire
}

type wire struct {
	conn net.Conn
	*bufio.ReadWriter
	lastUsed time.Time
}

func (c *connections) Do(ctx context.Context, r *load.Request) (response load.Response) {
	defer c.open.Add(-1)
	if c.open.Add(1) > maxOpen {
		return load.Response{Err: errTooManyOpen}
	}
	w, err := c.take(r.ReadsSlowly)
	if err != nil {
		return load.Response{Err: err}
	}
	sent := time.Now()
	if err := w.sendHeader(r); err != nil {
		w.conn.Close()
		return load.Response{Err: err}
	}
	response.Sent = sent
	stop := context.AfterFunc(ctx, func() { w.conn.Close() })
	// The answer may come before the body is sent.
	var uploaded atomic.Bool
	var uploadTime atomic.Int64
	if r.Body != nil {
		go func() {
			_, err := io.Copy(w.conn, r.Body)
			uploadTime.Store(int64(time.Since(sent)))
			uploaded.Store(err == nil)
		}()
	}
	reusable := response.Read(w.Reader, r.Sink)
	if c.buffersBodies {
		response.Buffering = time.Duration(uploadTime.Load())
	}
	if stop() && reusable && !r.ReadsSlowly && (r.Body == nil || uploaded.Load()) {
		c.put(w)
	} else {
		w.conn.Close()
	}
	return response
}

func (w *wire) sendHeader(r *load.Request) error {
	fmt.Fprintf(w, "%s %s HTTP/1.1\r\nHost: site.example\r\n", r.Method, r.Target)
	if r.Client.IsValid() {
		fmt.Fprintf(w, "X-Forwarded-For: %s\r\n", r.Client)
	}
	if r.Body != nil {
		fmt.Fprintf(w, "Content-Length: %d\r\n", r.Length)
	}
	_ = r.Header.Write(w) // Flush reports any error
	fmt.Fprint(w, "\r\n")
	return w.Flush()
}

// take gives a slow reader a new connection, with small buffers.
func (c *connections) take(readsSlowly bool) (*wire, error) {
	dialer := net.Dialer{Timeout: dialTimeout, KeepAlive: -1}
	if readsSlowly {
		dialer.Control = shrinkBuffers
	} else if w := c.takeIdle(); w != nil {
		return w, nil
	}
	conn, err := dialer.Dial("tcp", c.addr)
	if err != nil {
		return nil, err
	}
	return &wire{conn: conn, ReadWriter: bufio.NewReadWriter(bufio.NewReader(conn), bufio.NewWriterSize(conn, 1<<10))}, nil
}

func (c *connections) takeIdle() *wire {
	c.mu.Lock()
	defer c.mu.Unlock()
	last := len(c.idle) - 1
	if last < 0 || time.Since(c.idle[last].lastUsed) > maxIdle {
		return nil
	}
	w := c.idle[last]
	c.idle = c.idle[:last]
	return w
}

func (c *connections) put(w *wire) {
	c.mu.Lock()
	defer c.mu.Unlock()
	w.lastUsed = time.Now()
	c.idle = append(c.idle, w)
}

func (c *connections) closeIdle() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, w := range c.idle {
		w.conn.Close()
	}
	c.idle = nil
}
