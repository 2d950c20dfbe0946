package load

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ccguard/ccguard/internal/defences/challenge"
	"github.com/ccguard/ccguard/internal/tests/drill/origin"
)

const (
	acceptPage = "text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8"
	acceptAny  = "*/*"
	firefox    = "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0"

	// connections is how many requests a browser has open at once.
	connections = 6
	// A page has this many assets that are not in the browser's cache.
	firstAssets, laterAssets = 12, 4
	formBytes                = 200
)

var (
	assetRoutes = []*origin.Route{origin.Style, origin.Script, origin.Image}
	// Every page makes these calls.
	callRoutes = []*origin.Route{origin.Item, origin.List}
)

// jar holds one client's cookies.
type jar struct {
	mu      sync.Mutex
	cookies []string // "name=value"
}

func (j *jar) set(cookie string) {
	pair, _, _ := strings.Cut(cookie, ";")
	name, _, _ := strings.Cut(pair, "=")
	j.mu.Lock()
	defer j.mu.Unlock()
	j.cookies = append(slices.DeleteFunc(j.cookies, func(c string) bool { return strings.HasPrefix(c, name+"=") }), pair)
}

func (j *jar) header() string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return strings.Join(j.cookies, "; ")
}

// client is a user or a bot, for the length of one action.
type client struct {
	site    Site
	random  *rand.Rand
	address netip.Addr
	// jar is nil for a program that is no browser, which may have a token.
	jar   *jar
	token string
	// agent, if set, is the name of a program that is no browser.
	agent string
	// solves says whether it answers a challenge, which takes it solveTime.
	solves    bool
	solveTime time.Duration
	// challenged is set once it has met a challenge.
	challenged bool
	// waiter is nil unless it does as the waiting room's page says.
	waiter *waiter
	// observe sees every response, from any goroutine.
	observe func(*Response)
}

// call is a request that a client is about to make.
type call struct {
	route          *origin.Route
	method, target string
	navigates      bool
	length         int
	// How long the client takes to send its body, and to read a large one.
	sendTime, readTime time.Duration
}

func (c *client) call(route *origin.Route) call {
	next := call{route: route, method: route.Method, target: route.Pattern, navigates: route.IsPage()}
	if strings.Contains(route.Pattern, "%d") {
		next.target = fmt.Sprintf(route.Pattern, c.random.IntN(1e9))
	}
	if route.Method == http.MethodPost {
		next.length = formBytes
	}
	return next
}

func (c *client) header(k call) http.Header {
	h := http.Header{"Accept": {acceptAny}, "User-Agent": {cmp.Or(c.agent, "client/1.0")}}
	if c.token != "" {
		h.Set("Authorization", "Bearer "+c.token)
	}
	if c.jar == nil {
		return h
	}
	h["User-Agent"][0], h["Accept-Language"] = firefox, []string{"en-US,en;q=0.5"}
	if cookies := c.jar.header(); cookies != "" {
		h.Set("Cookie", cookies)
	}
	switch {
	case k.navigates:
		h["Accept"][0] = acceptPage
	case k.route == origin.Events:
		h["Accept"][0] = "text/event-stream"
	case k.route == origin.Socket:
		h.Set("Connection", "Upgrade")
		h.Set("Upgrade", "websocket")
		h.Set("Sec-WebSocket-Version", "13")
		h.Set("Sec-WebSocket-Key", "AAAAAAAAAAAAAAAAAAAAAA==")
	}
	return h
}

// fetch reports whether the whole answer came. Unless the client is a waiter, it solves
// one challenge, and tries nothing else again.
func (c *client) fetch(ctx context.Context, k call) bool {
	if c.waiter != nil && k.navigates {
		return c.waitInLine(ctx, k)
	}
	ok, refusal := c.send(ctx, k)
	if refusal == nil {
		return ok
	}
	pass, err := challenge.Solve(refusal)
	if c.challenged = err == nil; err != nil || !origin.Sleep(ctx, c.solveTime) {
		return false
	}
	c.jar.set(pass.String())
	ok, _ = c.send(ctx, k)
	return ok
}

// send also returns the body of a refusal that may be a challenge to solve.
func (c *client) send(ctx context.Context, k call) (ok bool, refusal []byte) {
	body := &sink{ctx: ctx, keeps: (c.solves || c.waiter != nil) && k.navigates, readTime: k.readTime}
	r := &Request{
		Method: k.method, Target: k.target, Client: c.address, Header: c.header(k),
		Length: k.length, Sink: body, ReadsSlowly: k.readTime > 0,
	}
	if k.length > 0 {
		r.Body = &source{ctx: ctx, left: k.length, length: k.length, sendTime: k.sendTime}
	}
	response := c.site.Do(ctx, r)
	c.observe(&response)
	if c.jar != nil {
		for _, cookie := range response.Header["Set-Cookie"] {
			c.jar.set(cookie)
		}
	}
	if response.refused() {
		return false, body.kept
	}
	served := response.Status == http.StatusOK || response.Status == http.StatusSwitchingProtocols
	return served && response.Err == nil && body.size == k.route.Size, nil
}

// parts returns the routes of what follows a page.
func parts(assets int) []*origin.Route {
	var routes []*origin.Route
	for n := range assets {
		routes = append(routes, assetRoutes[n%len(assetRoutes)])
	}
	return append(routes, callRoutes...)
}

// loadPage reports whether a page, its assets and its calls all came.
func (c *client) loadPage(ctx context.Context, page call, assets int) bool {
	if !c.fetch(ctx, page) {
		return false
	}
	routes := parts(assets)
	calls := make(chan call, len(routes))
	for _, route := range routes {
		calls <- c.call(route)
	}
	close(calls)
	var failed atomic.Bool
	var fetchers sync.WaitGroup
	for range connections {
		fetchers.Go(func() {
			for k := range calls {
				if ctx.Err() != nil || !c.fetch(ctx, k) {
					failed.Store(true)
				}
			}
		})
	}
	fetchers.Wait()
	return !failed.Load()
}

// source is a request's body. A slow one comes in even pieces over sendTime.
type source struct {
	ctx          context.Context
	left, length int
	sendTime     time.Duration
}

func (s *source) Read(p []byte) (int, error) {
	const pieces = 8
	if s.left == 0 {
		return 0, io.EOF
	}
	n := min(len(p), s.left)
	if s.sendTime > 0 && s.length-s.left >= s.length/(1<<20)*(64<<10) { // a large one starts at once
		n = min(n, s.length/pieces)
		if !origin.Sleep(s.ctx, s.sendTime*time.Duration(n)/time.Duration(s.length)) {
			return 0, io.ErrUnexpectedEOF
		}
	}
	clear(p[:n])
	s.left -= n
	return n, nil
}

// sink takes an answer's body, and needs readTime for a large one.
type sink struct {
	ctx      context.Context
	readTime time.Duration
	size     int
	keeps    bool
	kept     []byte
}

func (s *sink) Write(p []byte) (int, error) {
	// A socket takes this much without waiting for its reader. A challenge fits in it.
	const buffered = 64 << 10
	s.size += len(p)
	switch {
	case s.size <= buffered && s.keeps:
		s.kept = append(s.kept, p...)
	case s.size > buffered && s.readTime > 0:
		origin.Sleep(s.ctx, s.readTime*time.Duration(len(p))/origin.LargeBody)
	}
	return len(p), s.ctx.Err()
}
