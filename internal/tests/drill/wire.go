package main

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/ccguard/ccguard/internal/tests/testbed"
)

// wire is one of an attack's connections. It does without http.Transport, which
// would take as much of the machine as the proxy that it attacks.
type wire struct {
	conn net.Conn
	*bufio.ReadWriter
}

func dial(addr string, deadline time.Time) (*wire, error) {
	conn, err := (&net.Dialer{Deadline: deadline}).Dial("tcp", addr)
	if err != nil {
		return nil, err
	}
	return &wire{conn, bufio.NewReadWriter(bufio.NewReader(conn), bufio.NewWriter(conn))}, conn.SetDeadline(deadline)
}

// exchange sends r and reads the whole answer. It returns the body of a 429 if that is wanted.
func (w *wire) exchange(r testbed.Request, wantRefusal bool) (refusal string, err error) {
	fmt.Fprintf(w, "%s %s HTTP/1.1\r\nHost: %s\r\nX-Forwarded-For: %s\r\nContent-Length: %d\r\n",
		cmp.Or(r.Method, http.MethodGet), r.Path, w.conn.RemoteAddr(), r.Client, len(r.Body))
	_ = r.Header.Write(w) // Flush reports any error
	fmt.Fprint(w, "\r\n", r.Body)
	if err := w.Flush(); err != nil {
		return "", err
	}
	response, err := http.ReadResponse(w.Reader, nil)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	var kept strings.Builder
	into := io.Discard
	if wantRefusal && response.StatusCode == http.StatusTooManyRequests {
		into = &kept
	}
	_, err = io.Copy(into, response.Body)
	return kept.String(), err
}
