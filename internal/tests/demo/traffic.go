package main

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ccguard/ccguard/internal/tests/testbed"
)

const (
	// Each user loads a page a second, and one page in searchEvery is a search.
	users, searchEvery = 20, 20
	// patience is when a user or a bot gives up.
	patience = 5 * time.Second
	// warmUp lets `protect` get to know the users and the site before an attack.
	warmUp = 8 * time.Second
	// The bots ask for overload times as many searches as the site can do.
	bots, overload = 2000, 10
)

// traffic is the simulated users and bots.
type traffic struct {
	site        string
	client      *http.Client
	started     time.Time
	users, bots counts
	attacking   sync.Mutex
}

type counts struct{ served, unserved atomic.Int64 }

// take returns the counts since the last call.
func (c *counts) take() (served, all int64) {
	served = c.served.Swap(0)
	return served, served + c.unserved.Swap(0)
}

func startTraffic(bed testbed.T, site, socket string) *traffic {
	t := &traffic{site: site, started: time.Now(), client: &http.Client{Timeout: patience, Transport: &http.Transport{
		MaxIdleConnsPerHost: 200,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", socket)
		},
	}}}
	ctx, stop := context.WithCancel(context.Background())
	bed.Cleanup(stop)
	go every(ctx, time.Second/users, func(n int) {
		target := fmt.Sprint("/article/", n)
		if rand.IntN(searchEvery) == 0 {
			target = fmt.Sprint("/search?q=", n)
		}
		t.get(ctx, &t.users, fmt.Sprint("192.0.2.", 1+n%users), target)
	})
	return t
}

// every starts f at each interval, however long the earlier ones take, until ctx ends.
func every(ctx context.Context, interval time.Duration, f func(n int)) {
	began := time.Now()
	for n := 0; sleep(ctx, time.Until(began.Add(time.Duration(n)*interval))); n++ {
		if time.Since(began) < time.Duration(n)*interval+time.Second { // or the machine was asleep
			go f(n)
		}
	}
}

func (t *traffic) get(ctx context.Context, c *counts, client, target string) {
	r, _ := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+t.site+target, nil) // the URL is well formed
	r.Header = http.Header{"X-Forwarded-For": {client}, "Accept": {"text/html"}, "User-Agent": {"Mozilla/5.0"}}
	response, err := t.client.Do(r)
	if err == nil {
		defer response.Body.Close()
		_, err = io.Copy(io.Discard, response.Body)
	}
	switch {
	case err == nil && response.StatusCode == http.StatusOK:
		c.served.Add(1)
	case ctx.Err() == nil:
		c.unserved.Add(1)
	}
}

// attack floods the site, and writes what the clients saw in each second. It ends early if the caller hangs up.
func (t *traffic) attack(w http.ResponseWriter, r *http.Request, length time.Duration) {
	if !t.attacking.TryLock() {
		http.Error(w, "An attack is already running.", http.StatusConflict)
		return
	}
	defer t.attacking.Unlock()
	say := func(format string, args ...any) {
		fmt.Fprintf(w, format+"\n", args...)
		_ = http.NewResponseController(w).Flush() // a caller who has left ends the context
	}
	ctx, stop := context.WithCancel(r.Context())
	defer stop()
	if left := warmUp - time.Since(t.started); left > 0 {
		say("The users have only just come. Waiting %v.", left.Round(time.Second))
		sleep(ctx, left)
	}
	say("%d addresses ask for %d times as many searches as the site can do.\n", bots, overload)
	t.users.take()
	t.bots.take()
	go every(ctx, searchCost/(overload*workers), func(n int) {
		t.get(ctx, &t.bots, fmt.Sprintf("10.%d.%d.1", n%bots/250, n%250), fmt.Sprint("/search?q=", n))
	})
	var served, all int64
	for second := 1; second <= int(length/time.Second) && sleep(ctx, time.Second); second++ {
		usersServed, usersAll := t.users.take()
		botsServed, botsAll := t.bots.take()
		served, all = served+usersServed, all+usersAll
		say("%2d s   users: %2d of %2d served   bots: %2d of %3d served", second, usersServed, usersAll, botsServed, botsAll)
	}
	say("\nOf the users' %d requests, %d were served within %v. The dashboard has the incident.", all, served, patience)
}
