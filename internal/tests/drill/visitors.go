package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ccguard/ccguard/internal/defences/challenge"
	"github.com/ccguard/ccguard/internal/tests/testbed"
)

// The shape of a visit.
const (
	pagesPerVisit = 4
	// After the first page, most assets are in the browser's cache.
	firstAssets, laterAssets = 20, 4
	requestsPerVisit         = pagesPerVisit + firstAssets + (pagesPerVisit-1)*laterAssets
	// Pages of a visit start this far apart.
	shortestPause, longestPause = 2 * time.Second, 6 * time.Second
	// One visitor in this many comes from the one shared address.
	sharing = 10
	// connections is how many requests a browser has open at once.
	connections = 6
	// solveTime is what a browser takes over a challenge.
	solveTime = time.Second
	// pageTimeout is when a visitor gives up on a page.
	pageTimeout = 10 * time.Second
)

const (
	acceptPage = "text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8"
	acceptAny  = "*/*"
)

func browserHeader(accept string) http.Header {
	return http.Header{
		"Accept":          {accept},
		"Accept-Language": {"en-US,en;q=0.5"},
		"User-Agent":      {"Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0"},
	}
}

// visit is one person's address, and when they open each page.
type visit struct {
	client string
	pages  [pagesPerVisit]time.Duration
}

// planVisits returns visits that arrive at random and make `rate` requests a
// second from time 0 to length. Some are under way at 0, so the load is level.
func planVisits(seed uint64, rate float64, length time.Duration) []visit {
	random := rand.New(rand.NewPCG(seed, 0))
	const lead = (pagesPerVisit - 1) * longestPause
	visits := make([]visit, int(rate/requestsPerVisit*(lead+length).Seconds()))
	for i := range visits {
		v := &visits[i]
		v.client = nthAddress(visitorNetwork, i*min(1, i%sharing))
		at := time.Duration(random.Int64N(int64(lead+length))) - lead
		for page := range v.pages {
			v.pages[page] = at
			at += shortestPause + time.Duration(random.Int64N(int64(longestPause-shortestPause)))
		}
	}
	return visits
}

// crowd is the visitors of one trial.
type crowd struct {
	addr   string
	client *testbed.Client

	requests, refusals atomic.Int64

	mu    sync.Mutex
	loads []pageLoad
}

type pageLoad struct {
	start    time.Time
	took     time.Duration
	complete bool
}

// run plays the pages that are planned between 0 and length.
func (c *crowd) run(visits []visit, start time.Time, length time.Duration) {
	var all sync.WaitGroup
	for _, v := range visits {
		all.Go(func() {
			b := browser{crowd: c, address: v.client}
			for page, at := range v.pages {
				if at >= 0 && at < length && time.Since(start) < length {
					time.Sleep(time.Until(start.Add(at)))
					began := time.Now()
					complete := b.load(page)
					c.mu.Lock()
					c.loads = append(c.loads, pageLoad{began, time.Since(began), complete})
					c.mu.Unlock()
				}
			}
		})
	}
	all.Wait()
}

type browser struct {
	*crowd
	address, pass string
}

// load reports whether a page and all its assets came in time. It solves one
// challenge, and tries nothing else again.
func (b *browser) load(page int) bool {
	ctx, cancel := context.WithTimeout(context.Background(), pageTimeout)
	defer cancel()
	path := fmt.Sprint("/article/", page)
	response := b.get(ctx, path, acceptPage)
	if response.Status == http.StatusTooManyRequests {
		solved := time.After(solveTime)
		cookie, err := challenge.Solve([]byte(response.Body))
		if err != nil {
			return false
		}
		<-solved
		b.pass = cookie.String()
		response = b.get(ctx, path, acceptPage)
	}
	if response.Status != http.StatusOK {
		return false
	}

	assets := int64(laterAssets)
	if page == 0 {
		assets = firstAssets
	}
	var next, loaded atomic.Int64
	var fetchers sync.WaitGroup
	for range connections {
		fetchers.Go(func() {
			for n := next.Add(1); n <= assets; n = next.Add(1) {
				path := fmt.Sprintf("/static/%d-%d.%s", page, n, []string{"css", "js", "jpg"}[n%3])
				if b.get(ctx, path, acceptAny).Status == http.StatusOK {
					loaded.Add(1)
				}
			}
		})
	}
	fetchers.Wait()
	return loaded.Load() == assets
}

// get returns a response with no status if none came.
func (b *browser) get(ctx context.Context, path, accept string) testbed.Response {
	r := testbed.Request{Path: path, Client: b.address, Header: browserHeader(accept)}
	if b.pass != "" {
		r.Header.Set("Cookie", b.pass)
	}
	b.requests.Add(1)
	response, err := b.client.DoContext(ctx, b.addr, r)
	if err != nil {
		return testbed.Response{}
	}
	if response.Status == http.StatusTooManyRequests || response.Status == http.StatusForbidden {
		b.refusals.Add(1)
	}
	return response
}
