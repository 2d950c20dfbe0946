// Package origin is the site that the drill defends. Its capacity is time: each
// request takes a worker for as long as its route costs. It sleeps for that
// time, so it runs on a simulated clock too, and leaves the CPU to the proxies.
package origin

import (
	"cmp"
	"context"
	"fmt"
	"hash/fnv"
	"io"
	"math"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// backlog is how many requests wait for a worker, as in a usual listen queue.
	backlog = 511
	// noise is the standard deviation of the logarithm of a request's cost.
	noise, variedNoise = 0.3, 1
	// missShare of a cache's items are misses, and flushedShare after a flush.
	missShare, flushedShare = 0.02, 0.5
	// longestCost bounds a route's mean cost, so that every page can load in time.
	longestCost = time.Second
	// Up to this many workers, costs are as the routes say. More workers have
	// more expensive requests, so that two cores can send ten times their capacity.
	plainWorkers = 8

	arrivedHeader = "X-Origin-Arrived"
	costHeader    = "X-Origin-Cost"
)

// Spec describes an origin.
type Spec struct {
	Workers int
	// SharesCPU makes all requests run at once on Workers cores. Otherwise each
	// waits for a worker, in order of arrival.
	// ShortFirst lets short requests run at full speed beside long ones, as Linux does a process that has just woken.
	SharesCPU, ShortFirst bool
	// Threads, if set, is how many requests the application takes on at once.
	Threads int
	// Scale, if set, multiplies the costs, in place of the number of workers.
	Scale int
	// EarlyHeader sends the header before the work, and FailsFast answers 500 when all workers are busy.
	EarlyHeader, FailsFast bool
	// HeldByClients keeps a thread while the body arrives, and until the answer has been read.
	HeldByClients bool
	// AssetsApart serves assets with no worker. SecondBackend gives searches, reports and lists a quarter as many of their own.
	AssetsApart, SecondBackend bool
	// Caches answers most items at once. Varied has times vary a hundredfold within a route.
	Caches, Varied bool
}

func (s Spec) String() string {
	name := fmt.Sprint("pool ", s.Workers)
	if s.SharesCPU {
		name = fmt.Sprint("cpu ", s.Workers)
	}
	if s.Threads > 0 {
		name += fmt.Sprint("/", s.Threads)
	}
	return name
}

// Cost returns the mean time that a route takes a worker.
func (s Spec) Cost(r *Route) time.Duration {
	return min(max(longestCost, r.cost), r.cost*time.Duration(cmp.Or(s.Scale, max(1, s.Workers/plainWorkers))))
}

// workers do the origin's work, and finish it even if nobody waits for it.
type workers interface {
	// work returns when the work is done or ctx ends, or false at once if the backlog is full.
	work(ctx context.Context, cost time.Duration) bool
	// pending counts the requests that are running or waiting.
	pending() int
}

// Origin is an http.Handler. It writes nothing more once the client has hung up.
type Origin struct {
	spec             Spec
	seed             uint64
	workers, second  workers
	threads          *threads // nil without Spec.Threads
	slowdown         atomic.Int64
	failing, flushed atomic.Bool
	// pausedUntil is in Unix nanoseconds.
	pausedUntil atomic.Int64
}

// New returns an idle origin. The seed and a request's target decide its noise,
// so a request costs the same with a guard as without.
func New(s Spec, seed uint64) *Origin {
	o := &Origin{spec: s, seed: seed, workers: &pool{free: make([]time.Time, s.Workers)}}
	if s.SharesCPU {
		o.workers = &sharedCPU{cores: s.Workers}
	}
	if s.Threads > 0 {
		o.threads = &threads{busy: make(chan struct{}, s.Threads)}
	}
	if s.SecondBackend {
		o.second = &pool{free: make([]time.Time, s.Workers/4)}
	}
	if s.ShortFirst {
		o.second = &sharedCPU{cores: s.Workers}
	}
	o.SetSlowdown(1)
	return o
}

// SetSlowdown multiplies the cost of every request from now on.
func (o *Origin) SetSlowdown(factor int) { o.slowdown.Store(int64(factor)) }

// SetFailing makes the origin answer 503 at once, or serve again.
func (o *Origin) SetFailing(failing bool) { o.failing.Store(failing) }

// SetFlushed makes the cache miss often, or as seldom as usual again.
func (o *Origin) SetFlushed(flushed bool) { o.flushed.Store(flushed) }

// Pause has requests wait for a time before their work starts.
func (o *Origin) Pause(d time.Duration) { o.pausedUntil.Store(time.Now().Add(d).UnixNano()) }

// Pending counts the requests that are running or waiting for a worker.
func (o *Origin) Pending() int {
	if o.threads != nil {
		return o.workers.pending() + int(o.threads.waiting.Load())
	}
	return o.workers.pending()
}

// Receipt returns when the request of an answer reached the origin, and what it
// cost. Both are zero if the origin did no work for it.
func Receipt(h http.Header) (arrived time.Time, cost time.Duration) {
	at, err := strconv.ParseInt(h.Get(arrivedHeader), 10, 64)
	if err != nil {
		return time.Time{}, 0
	}
	nanoseconds, _ := strconv.ParseInt(h.Get(costHeader), 10, 64) // written with the other header
	return time.Unix(0, at), time.Duration(nanoseconds)
}

var filler [32 << 10]byte

// costOf draws a request's cost.
func (o *Origin) costOf(route *Route, random *rand.Rand) time.Duration {
	sigma, mean, misses := noise, o.spec.Cost(route), missShare
	if o.spec.Varied {
		sigma = variedNoise
	}
	if o.flushed.Load() {
		misses = flushedShare
	}
	if o.spec.Caches && route == Item {
		if mean = time.Millisecond; random.Float64() < misses {
			mean = o.spec.Cost(Miss)
		}
	}
	return time.Duration(float64(o.slowdown.Load()) * math.Exp(sigma*random.NormFloat64()-sigma*sigma/2) * float64(mean))
}

// work returns the status of a failure, or 0.
func (o *Origin) work(ctx context.Context, route *Route, cost time.Duration) int {
	workers := o.workers
	switch {
	case o.failing.Load():
		return http.StatusServiceUnavailable
	case o.spec.AssetsApart && strings.HasPrefix(route.Pattern, "/static/"):
		Sleep(ctx, cost)
		return 0
	case o.spec.FailsFast && workers.pending() >= o.spec.Workers:
		return http.StatusInternalServerError
	case o.spec.SecondBackend && (route == Search || route == Report || route == List), o.spec.ShortFirst && cost < longestCost:
		workers = o.second
	}
	if pause := time.Until(time.Unix(0, o.pausedUntil.Load())); pause > 0 {
		Sleep(ctx, pause)
	}
	if !workers.work(ctx, cost) {
		return http.StatusServiceUnavailable
	}
	return 0
}

func (o *Origin) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	arrived, ctx, route := time.Now(), r.Context(), routeOf(r)
	received := func() bool {
		_, err := io.Copy(io.Discard, r.Body)
		if err != nil {
			w.WriteHeader(http.StatusBadRequest)
		}
		return err == nil
	}
	if !o.spec.HeldByClients && !received() {
		return
	}
	release := func() {}
	if o.threads != nil {
		if !o.threads.take(ctx) {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		release = sync.OnceFunc(o.threads.release)
		defer release()
	}
	if o.spec.HeldByClients && !received() {
		return
	}
	target := fnv.New64a()
	_, _ = io.WriteString(target, r.RequestURI) // a hash never fails
	random := rand.New(rand.NewPCG(o.seed, target.Sum64()))
	cost, h := o.costOf(route, random), w.Header()
	h.Set(arrivedHeader, strconv.FormatInt(arrived.UnixNano(), 10))
	h.Set(costHeader, strconv.FormatInt(int64(cost), 10))
	waits := route == Poll || route == Socket || route == Events
	early := o.spec.EarlyHeader && !waits
	if early {
		route.writeHeader(w, r, random)
		_ = http.NewResponseController(w).Flush() // the body's writes report any error
	}
	if failure := o.work(ctx, route, cost); failure != 0 {
		if !early && ctx.Err() == nil {
			clear(h)
			w.WriteHeader(failure)
		}
		return
	}
	if waits || !o.spec.HeldByClients {
		release()
	}
	if route == Poll {
		Sleep(ctx, shortestPoll+time.Duration(random.Int64N(int64(LongestPoll-shortestPoll))))
	}
	if ctx.Err() != nil {
		return
	}
	if route == Socket {
		upgrade(w, r)
		return
	}
	if route == Events {
		h.Set("Content-Type", route.contentType)
		w.WriteHeader(route.status)
		stream(ctx, w, http.NewResponseController(w).Flush, event)
		return
	}
	if !early {
		route.writeHeader(w, r, random)
	}
	for left := route.Size; left > 0; left -= len(filler) {
		if _, err := w.Write(filler[:min(left, len(filler))]); err != nil {
			return
		}
	}
}

func (r *Route) writeHeader(w http.ResponseWriter, request *http.Request, random *rand.Rand) {
	h := w.Header()
	if _, err := request.Cookie("session"); err != nil && r.IsPage() {
		h.Set("Set-Cookie", "session="+strconv.FormatUint(random.Uint64(), 16))
	}
	h.Set("Content-Type", r.contentType)
	h.Set("Content-Length", strconv.Itoa(r.Size))
	w.WriteHeader(r.status)
}

// upgrade answers on the hijacked connection, as httputil.ReverseProxy does.
func upgrade(w http.ResponseWriter, r *http.Request) {
	h := w.Header()
	conn, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	defer conn.Close()
	fmt.Fprint(buffered, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n")
	_ = h.Write(buffered) // Flush reports any error
	fmt.Fprint(buffered, "\r\n")
	stream(r.Context(), buffered, buffered.Flush, frame)
}

func stream(ctx context.Context, w io.Writer, flush func() error, message string) {
	for sent := 0; flush() == nil && sent < messages && Sleep(ctx, StreamTime/messages); sent++ {
		fmt.Fprint(w, message)
	}
}

// Sleep waits for d, and returns false if ctx ends first.
func Sleep(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}
