package main

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/netip"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ccguard/ccguard/internal/defences/challenge"
	"github.com/ccguard/ccguard/internal/tests/drill/truth"
)

const (
	firefox = "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0"
	// solveTime is what a slow browser takes over a challenge.
	solveTime = time.Second
)

var siteURL = &url.URL{Scheme: "http", Host: "site.example", Path: "/"}

// site sends requests to a loopback address as a trusted proxy would, with the
// client's address in X-Forwarded-For.
type site struct {
	addr      string
	transport *http.Transport
	// witness, if set, sees every request that ends.
	witness *truth.Witness
}

func newSite(addr string) *site {
	return &site{addr: addr, transport: &http.Transport{MaxIdleConnsPerHost: 256, IdleConnTimeout: 30 * time.Second, DisableCompression: true}}
}

// Users and bots are scattered over the same networks, and share no address.
func userAddress(n int) netip.Addr { return scattered(2*n + 2) }
func botAddress(n int) netip.Addr  { return scattered(2*n + 1) }

func scattered(n int) netip.Addr {
	x := uint32(n) * 0x9e3779 // an odd factor permutes the low 24 bits
	return netip.AddrFrom4([4]byte{10, byte(x >> 16), byte(x >> 8), byte(x)})
}

// client is a browser, or an API client if it has a token.
type client struct {
	address netip.Addr
	token   string
	jar     *cookiejar.Jar
}

func newBrowser(address netip.Addr) *client {
	jar, _ := cookiejar.New(nil) // it has no failure
	return &client{address: address, jar: jar}
}

type answer struct {
	// status is 0 if no header came.
	status int
	header http.Header
	body   []byte
	err    error
}

func (a answer) refused() bool {
	return a.status == http.StatusTooManyRequests || a.status == http.StatusForbidden
}

// open returns when the answer's header has come. The body, of that length, is sent if r has a form.
func (c *client) open(ctx context.Context, s *site, r *route, body io.Reader, length int) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+s.addr+r.target, nil)
	if err != nil {
		return nil, err
	}
	request.Host = siteURL.Host
	h := request.Header
	h.Set("X-Forwarded-For", c.address.String())
	h.Set("Accept", r.accept)
	if r.form != "" {
		request.Method, request.Body, request.ContentLength = http.MethodPost, io.NopCloser(body), int64(length)
		h.Set("Content-Type", "application/x-www-form-urlencoded")
		h.Set("Origin", "http://"+siteURL.Host)
	}
	if c.token != "" {
		h.Set("User-Agent", "client/1.0")
		h.Set("Authorization", "Bearer "+c.token)
		return s.transport.RoundTrip(request)
	}
	h.Set("User-Agent", firefox)
	h.Set("Accept-Language", "en-US,en;q=0.5")
	for _, cookie := range c.jar.Cookies(siteURL) {
		request.AddCookie(cookie)
	}
	response, err := s.transport.RoundTrip(request)
	if err == nil {
		c.jar.SetCookies(siteURL, response.Cookies())
	}
	return response, err
}

func (c *client) send(ctx context.Context, s *site, r *route) (got answer) {
	if s.witness != nil && ctx.Err() == nil {
		defer func(sent time.Time) { s.witness.Saw(cmp.Or(c.token, c.address.String()), sent, got.status, got.err) }(time.Now())
	}
	response, err := c.open(ctx, s, r, strings.NewReader(r.form), len(r.form))
	if err != nil {
		return answer{err: err}
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return answer{response.StatusCode, response.Header, body, err}
}

// action is what a user wants: a request, and the assets that follow it.
type action struct {
	client              *client
	at                  time.Duration
	first               *route
	assets              []*route
	newcomer, expensive bool

	// What came of it.
	took                time.Duration
	err                 error
	refused, challenged atomic.Bool
}

func (a *action) do(ctx context.Context, s *site) error {
	if err := a.fetch(ctx, s, a.first); err != nil {
		return err
	}
	failures := make([]error, len(a.assets))
	var fetching sync.WaitGroup
	for i, r := range a.assets {
		fetching.Go(func() { failures[i] = a.fetch(ctx, s, r) })
	}
	fetching.Wait()
	return errors.Join(failures...)
}

// fetch solves one challenge, and tries nothing else again.
func (a *action) fetch(ctx context.Context, s *site, r *route) error {
	got := a.client.send(ctx, s, r)
	if got.refused() && a.client.jar != nil && r.form == "" {
		solved := time.Now().Add(solveTime)
		if pass, err := challenge.Solve(got.body); err == nil {
			a.challenged.Store(true)
			a.client.jar.SetCookies(siteURL, []*http.Cookie{pass})
			sleepUntil(ctx, solved)
			got = a.client.send(ctx, s, r)
		}
	}
	if got.refused() {
		a.refused.Store(true)
	}
	return r.check(got)
}

// sleepUntil reports whether the time came before ctx ended.
func sleepUntil(ctx context.Context, t time.Time) bool {
	select {
	case <-time.After(time.Until(t)):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
