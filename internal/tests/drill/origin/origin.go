// Package origin is the site that the drill defends. Its capacity is time: each
// request takes a worker for as long as its route costs. It sleeps for that
// time, so it runs on a simulated clock too, and leaves the CPU to the proxies.
package origin

import (
	"context"
	"fmt"
	"hash/fnv"
	"io"
	"math"
	"math/rand/v2"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"
)

const (
	// backlog is how many requests wait for a worker, as in a usual listen queue.
	backlog = 511
	// noise is the standard deviation of the logarithm of a request's cost.
	noise = 0.3
	// longestCost bounds a route's mean cost, so that every page can load in time.
	longestCost = time.Second
	// Up to this many workers, costs are as the routes say. More workers have
	// dearer requests, so that two cores can send ten times their capacity.
	plainWorkers = 8

	arrivedHeader = "X-Origin-Arrived"
	costHeader    = "X-Origin-Cost"
)

// Spec describes an origin.
type Spec struct {
	Workers int
	// SharesCPU makes all requests run at once on Workers cores. Otherwise each
	// waits for a worker, in order of arrival.
	SharesCPU bool
}

func (s Spec) String() string {
	if s.SharesCPU {
		return fmt.Sprint("cpu ", s.Workers)
	}
	return fmt.Sprint("pool ", s.Workers)
}

// Cost returns the mean time that a route takes a worker.
func (s Spec) Cost(r *Route) time.Duration {
	return min(longestCost, r.cost*time.Duration(max(1, s.Workers/plainWorkers)))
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
	spec     Spec
	seed     uint64
	workers  workers
	slowdown atomic.Int64
	failing  atomic.Bool
}

// New returns an idle origin. The seed and a request's target decide its noise,
// so a request costs the same with a guard as without.
func New(s Spec, seed uint64) *Origin {
	o := &Origin{spec: s, seed: seed, workers: &pool{free: make([]time.Time, s.Workers)}}
	if s.SharesCPU {
		o.workers = &sharedCPU{cores: s.Workers}
	}
	o.SetSlowdown(1)
	return o
}

// SetSlowdown multiplies the cost of every request from now on.
func (o *Origin) SetSlowdown(factor int) { o.slowdown.Store(int64(factor)) }

// SetFailing makes the origin answer 503 at once, or serve again.
func (o *Origin) SetFailing(failing bool) { o.failing.Store(failing) }

// Pending counts the requests that are running or waiting for a worker.
func (o *Origin) Pending() int { return o.workers.pending() }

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

func (o *Origin) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	arrived, ctx, route := time.Now(), r.Context(), routeOf(r)
	if _, err := io.Copy(io.Discard, r.Body); err != nil {
		return
	}
	target := fnv.New64a()
	_, _ = io.WriteString(target, r.RequestURI) // a hash never fails
	random := rand.New(rand.NewPCG(o.seed, target.Sum64()))
	factor := float64(o.slowdown.Load()) * math.Exp(noise*random.NormFloat64()-noise*noise/2)
	cost := time.Duration(factor * float64(o.spec.Cost(route)))
	if o.failing.Load() || !o.workers.work(ctx, cost) {
		w.WriteHeader(http.StatusServiceUnavailable)
		return
	}
	if route == Poll {
		Sleep(ctx, shortestPoll+time.Duration(random.Int64N(int64(LongestPoll-shortestPoll))))
	}
	if ctx.Err() != nil {
		return
	}
	h := w.Header()
	h.Set(arrivedHeader, strconv.FormatInt(arrived.UnixNano(), 10))
	h.Set(costHeader, strconv.FormatInt(int64(cost), 10))
	if route == Socket {
		upgrade(w, r)
		return
	}
	h.Set("Content-Type", route.contentType)
	if route == Events {
		w.WriteHeader(route.status)
		stream(ctx, w, http.NewResponseController(w).Flush, event)
		return
	}
	if _, err := r.Cookie("session"); err != nil && route.IsPage() {
		h.Set("Set-Cookie", "session="+strconv.FormatUint(random.Uint64(), 16))
	}
	h.Set("Content-Length", strconv.Itoa(route.Size))
	w.WriteHeader(route.status)
	for left := route.Size; left > 0; left -= len(filler) {
		if _, err := w.Write(filler[:min(left, len(filler))]); err != nil {
			return
		}
	}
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
