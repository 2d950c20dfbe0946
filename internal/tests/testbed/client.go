package testbed

import (
	"cmp"
	"context"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
)

// A Door reports each decision in these response headers.
const (
	verdictHeader = "Ccguard-Verdict"
	ruleHeader    = "Ccguard-Rule"
	shadowHeader  = "Ccguard-Shadow"
)

var decisionHeaders = []string{verdictHeader, ruleHeader, shadowHeader}

// Request is an HTTP request. The zero value is "GET /".
type Request struct {
	Method string
	// Path is the target with its query. It is sent as written.
	Path string
	Host string
	// Client is sent as X-Forwarded-For.
	Client string
	// Peer is the loopback address to connect from, such as 127.0.0.2.
	Peer   string
	Header http.Header
	Body   string
}

// Response is the whole answer to a Request.
type Response struct {
	Status int
	Header http.Header
	Body   string
	// RetryAfter is in seconds, or 0 without that header.
	RetryAfter int
	// What a Door made of the request. Verdict is "allow" if it said nothing else.
	Verdict, Rule, Shadow string
}

// Client sends requests over connections that it keeps. It follows no
// redirects and adds no headers. It is safe for concurrent use.
type Client struct {
	mu     sync.Mutex
	byPeer map[string]*http.Transport
}

// NewClient returns a client, which must be closed.
func NewClient() *Client { return &Client{byPeer: map[string]*http.Transport{}} }

// Close drops the idle connections.
func (c *Client) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, transport := range c.byPeer {
		transport.CloseIdleConnections()
	}
}

func (c *Client) transport(peer string) *http.Transport {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byPeer[peer] == nil {
		var dialer net.Dialer
		if peer != "" {
			dialer.LocalAddr = &net.TCPAddr{IP: net.ParseIP(peer)}
		}
		c.byPeer[peer] = &http.Transport{DialContext: dialer.DialContext, MaxIdleConnsPerHost: 1024, DisableCompression: true}
	}
	return c.byPeer[peer]
}

// Do sends r to the server at host:port.
func (c *Client) Do(addr string, r Request) (Response, error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	return c.DoContext(ctx, addr, r)
}

// DoContext is Do, but hangs up when ctx ends.
func (c *Client) DoContext(ctx context.Context, addr string, r Request) (Response, error) {
	req, err := http.NewRequestWithContext(ctx, r.Method, "http://"+addr+cmp.Or(r.Path, "/"), strings.NewReader(r.Body))
	if err != nil {
		return Response{}, err
	}
	req.Host = cmp.Or(r.Host, addr)
	req.Header["User-Agent"] = nil
	for name, values := range r.Header {
		req.Header[http.CanonicalHeaderKey(name)] = values
	}
	if r.Client != "" {
		req.Header.Set("X-Forwarded-For", r.Client)
	}
	resp, err := c.transport(r.Peer).RoundTrip(req)
	if err != nil {
		return Response{}, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	retryAfter, _ := strconv.Atoi(resp.Header.Get("Retry-After"))
	return Response{
		Status:     resp.StatusCode,
		Header:     resp.Header,
		Body:       string(body),
		RetryAfter: retryAfter,
		Verdict:    cmp.Or(reported(resp.Header, verdictHeader), "allow"),
		Rule:       reported(resp.Header, ruleHeader),
		Shadow:     reported(resp.Header, shadowHeader),
	}, err
}

// reported hides how the proxies write an unset value: Caddy leaves the
// placeholder, and Envoy may write a dash.
func reported(h http.Header, name string) string {
	value := h.Get(name)
	if value == "-" || strings.HasPrefix(value, "{") {
		return ""
	}
	return value
}
