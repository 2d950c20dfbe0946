package main

import (
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"
)

// backlog is how many requests wait for the origin, as in a usual listen queue.
const backlog = 511

// origin serves a fixed number of requests a second, in order of arrival. Past
// that they wait, and past the backlog they fail.
type origin struct {
	capacity float64

	mu       sync.Mutex
	free     time.Time // when the last queued request is done
	arrivals []time.Time
}

// enqueue returns how long a request takes, or false if the queue is full.
func (o *origin) enqueue(now time.Time) (time.Duration, bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.arrivals = append(o.arrivals, now)
	each := time.Duration(float64(time.Second) / o.capacity)
	wait := max(0, o.free.Sub(now))
	if wait > backlog*each {
		return 0, false
	}
	o.free = now.Add(wait + each)
	return wait + each, true
}

func (o *origin) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	takes, ok := o.enqueue(time.Now())
	time.Sleep(takes)
	switch {
	case !ok:
		w.WriteHeader(http.StatusServiceUnavailable)
	case r.Method == http.MethodPost:
		w.WriteHeader(http.StatusUnauthorized)
	case strings.HasPrefix(r.URL.Path, "/missing/"):
		w.WriteHeader(http.StatusNotFound)
	}
}

// overloadedFor returns how long after start the last second ended in which
// more requests arrived than the origin can serve, or 0 if there was none.
func (o *origin) overloadedFor(start time.Time) time.Duration {
	o.mu.Lock()
	defer o.mu.Unlock()
	slices.SortFunc(o.arrivals, time.Time.Compare)
	most := int(o.capacity)
	for last := len(o.arrivals) - 1; last >= most; last-- {
		// The trailing second is over capacity until this request leaves it.
		if end := o.arrivals[last-most].Add(time.Second); end.After(o.arrivals[last]) {
			return max(0, end.Sub(start))
		}
	}
	return 0
}
