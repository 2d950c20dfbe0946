package forwardauth

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/ccguard/ccguard/internal/requests/respond"
)

const (
	// longestHead is twice what Traefik takes by default, and 64 times what nginx does.
	longestHead = 2 << 20
	// keptBytes and keptFields bound the buffers that a connection keeps between calls.
	keptBytes, keptFields = 32 << 10, 256
)

var errLongHead = errors.New("the call's header is too long")

// conn speaks the little HTTP/1.1 that a proxy's calls need. net/http would take
// several times as long as the decision, and reject bytes that nginx lets through.
type conn struct {
	net.Conn
	in       *bufio.Reader
	original func(string) []string // originalLines, kept since making it allocates
	call
}

// call is the one under way, with buffers that serve the next.
type call struct {
	method, path string
	header       []respond.Field
	last         bool // the connection ends with it

	head, out []byte
	found     []string
	refusal   respond.Reply
}

func newConn(socket net.Conn) *conn {
	c := &conn{Conn: socket, in: bufio.NewReader(socket)}
	c.original = c.originalLines
	return c
}

// exchange reads a call and sends its answer. It reports whether another may follow.
func (c *conn) exchange(answer func(*conn)) bool {
	err := c.readHead()
	if err != nil && !errors.Is(err, errLongHead) {
		return false
	}
	length, lengthErr := strconv.ParseUint(cmp.Or(c.value("content-length"), "0"), 10, 63)
	// Where a body's end is not known, the connection's end is.
	endless := err != nil || lengthErr != nil || c.value("transfer-encoding") != ""
	if c.last = c.last || endless; err != nil {
		c.fail(http.StatusRequestHeaderFieldsTooLarge, err)
	} else {
		answer(c)
	}
	if _, err := c.Write(c.out); err != nil {
		return false
	}
	// A body is not waited for, but is read afterwards. Closing on unread bytes
	// would reset the connection, which nginx takes for an outage.
	if endless {
		_, _ = io.Copy(io.Discard, c.in)
	} else if _, err := c.in.Discard(int(length)); err != nil {
		return false
	}
	if cap(c.head) > keptBytes || cap(c.out) > keptBytes || cap(c.header) > keptFields {
		c.call = call{last: c.last}
	}
	return !c.last
}

func (c *conn) readHead() error {
	c.head, c.header, c.method = c.head[:0], c.header[:0], ""
	for !bytes.HasSuffix(c.head, []byte("\n\r\n")) {
		piece, err := c.in.ReadSlice('\n')
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return err
		}
		if c.head = append(c.head, piece...); len(c.head) > longestHead {
			return errLongHead
		}
	}
	line, rest, _ := strings.Cut(string(c.head), "\n")
	c.method, line, _ = strings.Cut(line, " ")
	target, version, _ := strings.Cut(line, " ")
	c.path, _, _ = strings.Cut(target, "?")
	for line := range strings.Lines(rest) {
		if name, value, ok := strings.Cut(line, ":"); ok {
			c.header = append(c.header, respond.Field{Name: name, Value: trim(value)})
		}
	}
	c.last = version != "HTTP/1.1\r" || strings.EqualFold(c.value("connection"), "close")
	return nil
}

// trim removes ASCII white space only, since any other may be part of a client's value.
func trim(s string) string {
	for s != "" && s[0] <= ' ' {
		s = s[1:]
	}
	for s != "" && s[len(s)-1] <= ' ' {
		s = s[:len(s)-1]
	}
	return s
}

// lines returns the call's lines of a header, valid until the next is read.
func (c *conn) lines(name string) []string {
	c.found = c.found[:0]
	for _, f := range c.header {
		if len(f.Name) == len(name) && strings.EqualFold(f.Name, name) {
			c.found = append(c.found, f.Value)
		}
	}
	return c.found
}

// value returns a header's last line, which is the proxy's own if it adds one.
func (c *conn) value(name string) string {
	if lines := c.lines(name); len(lines) > 0 {
		return lines[len(lines)-1]
	}
	return ""
}

// watch returns a context that ends if the proxy hangs up before stop is called.
func (c *conn) watch(parent context.Context) (ctx context.Context, stop func()) {
	ctx, cancel := context.WithCancel(parent)
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		if _, err := c.in.Peek(1); err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
			cancel()
		}
	}()
	return ctx, func() {
		c.interruptRead()
		<-ended
		_ = c.SetReadDeadline(time.Time{}) // it fails only on a closed connection
		cancel()
	}
}

func (c *conn) interruptRead() { _ = c.SetReadDeadline(time.Unix(1, 0)) }

// begin starts the answer. Calls of add follow, and one of end.
func (c *conn) begin(status int) {
	c.out = strconv.AppendInt(append(c.out[:0], "HTTP/1.1 "...), int64(status), 10)
	c.out = append(append(append(c.out, ' '), http.StatusText(status)...), "\r\n"...)
	if c.last {
		c.add("Connection", "close")
	}
}

// add leaves out a header with no value.
func (c *conn) add(name, value string) {
	if value != "" {
		c.out = append(append(append(append(c.out, name...), ": "...), value...), "\r\n"...)
	}
}

func (c *conn) end(body []byte) {
	c.out = strconv.AppendInt(append(c.out, "Content-Length: "...), int64(len(body)), 10)
	if c.out = append(c.out, "\r\n\r\n"...); c.method != http.MethodHead {
		c.out = append(c.out, body...)
	}
}

func (c *conn) fail(status int, cause error) {
	c.begin(status)
	c.add("Content-Type", "text/plain; charset=utf-8")
	c.end([]byte(cause.Error() + "\n"))
}
