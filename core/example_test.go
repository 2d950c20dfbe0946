package core_test

import (
	"context"
	"fmt"
	"log"
	"math"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"time"

	"github.com/ccguard/ccguard/core"
)

func Example() {
	now := time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	guard, err := core.New(core.Policy{Rules: []core.Rule{
		{Name: "spike", Limit: core.TokenBucket(1, time.Second, 2)},
		{Name: "sustained", Limit: core.SlidingLog(3, time.Minute)},
	}}, core.WithClock(func() time.Time { return now }))
	if err != nil {
		log.Fatal(err)
	}

	client := netip.MustParseAddr("192.0.2.1")
	for _, pause := range []time.Duration{0, 0, 0, time.Second, time.Second} {
		now = now.Add(pause)
		if d := guard.DecideAddr(client); d.Allowed() {
			fmt.Println(d.Verdict)
		} else {
			fmt.Println(d.Verdict, "by", d.Rule, "for", d.RetryAfter)
		}
	}
	// Output:
	// allow
	// allow
	// reject by spike for 1s
	// allow
	// reject by sustained for 58s
}

func ExampleGuard_Decide() {
	guard, err := core.New(core.Policy{Rules: []core.Rule{
		{Name: "login", Methods: []string{"POST"}, Paths: []string{"/login"}, Limit: core.SlidingWindow(1, time.Minute)},
	}})
	if err != nil {
		log.Fatal(err)
	}
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if d := guard.Decide(r); !d.Allowed() {
			w.Header().Set("Retry-After", fmt.Sprint(math.Ceil(d.RetryAfter.Seconds())))
			w.WriteHeader(http.StatusTooManyRequests)
		}
	})

	for _, target := range []string{"/login", "/x/../LOGIN", "/about"} {
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequest(http.MethodPost, target, nil))
		fmt.Println(target, w.Code)
	}
	// Output:
	// /login 200
	// /x/../LOGIN 429
	// /about 200
}

func ExampleGuard_Middleware() {
	guard, err := core.New(core.Policy{Rules: []core.Rule{{Name: "pages", Limit: core.SlidingLog(1, time.Minute)}}})
	if err != nil {
		log.Fatal(err)
	}
	handler := guard.Middleware(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "Welcome") }))

	for range 2 {
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
		fmt.Print(w.Code, " ", w.Body)
	}
	// Output:
	// 200 Welcome
	// 429 Too Many Requests. Try again in 60 seconds.
}

func ExampleGuard_Ban() {
	guard, err := core.New(core.Policy{})
	if err != nil {
		log.Fatal(err)
	}
	network, client := netip.MustParsePrefix("192.0.2.0/24"), netip.MustParseAddr("192.0.2.1")

	if err := guard.Ban(network, time.Hour); err != nil {
		log.Fatal(err)
	}
	fmt.Println(guard.DecideAddr(client).Verdict)
	if err := guard.Unban(network); err != nil {
		log.Fatal(err)
	}
	fmt.Println(guard.DecideAddr(client).Verdict)
	// Output:
	// banned
	// allow
}

func ExampleGuard_Admit() {
	guard, err := core.New(core.Policy{Rules: []core.Rule{{Name: "calls", Limit: core.SlidingLog(1, time.Minute)}}})
	if err != nil {
		log.Fatal(err)
	}
	serve := func(ctx context.Context, peer netip.Addr, target string) int {
		t := guard.Admit(&core.Request{Peer: peer, Method: "GET", Target: target})
		defer t.Finish()
		_ = t.Wait(ctx) // a wait that fails is a refusal
		if reply := t.Reply(); reply.Status != 0 {
			return reply.Status
		}
		start := time.Now()
		status := http.StatusOK // the origin's work goes here
		t.Report(core.Response{Status: status, Latency: time.Since(start)})
		return status
	}

	for range 2 {
		fmt.Println(serve(context.Background(), netip.MustParseAddr("192.0.2.1"), "/"))
	}
	// Output:
	// 200
	// 429
}
