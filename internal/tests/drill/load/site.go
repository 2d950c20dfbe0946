// Package load holds the drill's users, attackers, scenarios and targets. They
// know the site only as a Site, so the same ones run in the simulation and
// through real proxies. docs/drill.md has the method.
package load

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"net/netip"
	"regexp"
	"time"
)

// Site is an origin behind a guard.
type Site interface {
	// Do returns when the whole answer is in r.Sink, and hangs up when ctx ends.
	Do(ctx context.Context, r *Request) Response
	// Restart ends the guard's process, and returns once another serves.
	Restart(keepState bool)
	// Latency is the longest that a request takes to reach the origin if nothing holds it.
	Latency() time.Duration
	// Note describes the guard's state for the timeline. It may be empty.
	Note() string
}

// Request is an HTTP request.
type Request struct {
	Method, Target string
	// Client is the zero Addr for a request of the trusted proxy's own.
	Client netip.Addr
	Header http.Header
	// Body is nil if Length is 0. Reading it may take time.
	Body   io.Reader
	Length int
	// Sink takes the answer's body. Writing to it takes time if ReadsSlowly.
	Sink        io.Writer
	ReadsSlowly bool
}

// Response is what came of a Request.
type Response struct {
	// Sent is when the request's header left, or zero if it never did.
	Sent time.Time
	// Buffering is how long the body took to reach a proxy that reads it all before it calls the origin.
	Buffering time.Duration
	// Status is 0 if no header came.
	Status int
	Header http.Header
	// Err says why the answer is not whole.
	Err error
}

// Read takes an answer from a connection, and reports whether the connection
// can carry another request.
func (r *Response) Read(conn *bufio.Reader, sink io.Writer) (reusable bool) {
	answer, err := http.ReadResponse(conn, nil)
	if r.Err = err; err != nil {
		return false
	}
	r.Status, r.Header = answer.StatusCode, answer.Header
	if r.Status == http.StatusSwitchingProtocols {
		_, r.Err = io.Copy(sink, conn)
		return false
	}
	defer answer.Body.Close()
	_, r.Err = io.Copy(sink, answer.Body)
	return r.Err == nil && !answer.Close
}

func (r *Response) refused() bool {
	return r.Status == http.StatusTooManyRequests || r.Status == http.StatusForbidden
}

var (
	policyLine   = regexp.MustCompile(`(?m)^[ \t]*policy[ \t].*\{.*$`)
	protectWord  = regexp.MustCompile(`(?m)^[ \t]*protect[ \t]*(#.*)?$`)
	protectBlock = regexp.MustCompile(`(?m)^[ \t]*protect[ \t]+\{.*$`)
)

// Rules adds to a rule file all that the drill configures: a challenge that
// 10,000 bots can solve on one machine and, if the file has `protect`, reserves
// for the webhook and the listed crawler.
func Rules(text string) string {
	text = policyLine.ReplaceAllString(text, "$0\nchallenge {\ndifficulty 4\n}")
	text = protectWord.ReplaceAllString(text, "protect {\n}")
	return protectBlock.ReplaceAllString(text,
		"$0\nreserve 10% {\npath /webhooks/*\n}\nreserve 5% {\nclient_ip "+crawlerNetwork.String()+"\n}")
}
