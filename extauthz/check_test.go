package extauthz

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	authv3 "github.com/envoyproxy/go-control-plane/envoy/service/auth/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
)

func TestMetadataNamesWhatWasNotSimplyAllowed(t *testing.T) {
	g := start(t, `policy default {
		deny 203.0.113.0/24
		rule trial {
			sliding_log 1/1m
			shadow
		}
		rule real {
			sliding_log 2/1m
		}
	}`)
	for i, c := range []struct {
		peer   string
		status int
		want   map[string]any
	}{
		{"", 0, nil},
		{"", 0, map[string]any{"verdict": "allow", "shadow": "reject", "rule": "trial", "policy": "default"}},
		{"", 429, map[string]any{"verdict": "reject", "rule": "real", "policy": "default"}},
		{"::ffff:203.0.113.9", 403, map[string]any{"verdict": "denied", "policy": "default"}},
		{"fe80::1%eth0", 0, nil},
	} {
		if got := g.expect(c.status, ask{peer: c.peer}).GetDynamicMetadata().AsMap(); !maps.Equal(got, c.want) {
			t.Errorf("request %d: %v, want %v", i, got, c.want)
		}
	}
}

func TestRoutesPickPolicies(t *testing.T) {
	g := start(t, rule("sliding_log 1/1m")+strings.Replace(rule("sliding_log 1/1m"), "default", "api", 1))
	g.expect(0, ask{})
	g.expect(0, ask{policy: "api"})
	for name, want := range map[string]string{"": "default", "api": "api", "typo": "default"} {
		for range 3 {
			if got := told(g.expect(429, ask{policy: name}), "policy"); got != want {
				t.Errorf("%q got policy %q", name, got)
			}
		}
	}
	if logs := g.logs.All(); len(logs) != 1 || logs[0].ContextMap()["policy"] != "typo" {
		t.Errorf("logged %v", logs)
	}

	for i := range 2 * maxUnknownNames {
		g.expect(429, ask{policy: fmt.Sprint(i, strings.Repeat("x", 1000))})
	}
	if g.logs.Len() > 20 || len(g.service.unknown.names) > maxUnknownNames {
		t.Errorf("%d log lines, %d names kept", g.logs.Len(), len(g.service.unknown.names))
	}

	g.load(strings.Replace(rule("sliding_log 1/1m"), "default", "only", 1))
	g.expect(0, ask{})
	g.expect(429, ask{policy: "api"})
}

func TestWithoutRulesEnvoysFailureModeDecides(t *testing.T) {
	g := start(t, "")
	if _, err := g.try(t.Context(), ask{}); status.Code(err) != codes.Unavailable {
		t.Errorf("got %v", err)
	}
}

func TestNothingThatAClientSendsIsAGRPCError(t *testing.T) {
	g := start(t, "trusted_proxies 10.0.0.1\n"+rule("match {\npath /*\n}\nkey path host header:x cookie:c query:q fingerprint\nsliding_log 1/1m"))
	const bad = "@@@@" // becomes bytes that are not UTF-8
	many := map[string]string{}
	for i := range 10000 {
		many[fmt.Sprint("h", i)] = "v"
	}
	for name, a := range map[string]ask{
		"not UTF-8":      {path: "/" + bad + "?q=" + bad, body: bad, headers: map[string]string{"x": bad, bad: bad, "cookie": "c=" + bad, "accept": bad}},
		"bad escapes":    {path: "/%zz%?q=%;%"},
		"huge header":    {path: "/1", headers: map[string]string{"x": strings.Repeat("x", 5<<20)}},
		"many headers":   {path: "/2", headers: many},
		"huge body":      {path: "/3", body: strings.Repeat("x", 9<<20)},
		"bad forwarding": {path: "/4", peer: "10.0.0.1", headers: map[string]string{"x-forwarded-for": ",[," + bad}},
		"no address":     {path: "/5", peer: "@"},
	} {
		message, err := proto.Marshal(a.message())
		g.must(err)
		message = bytes.ReplaceAll(message, []byte(bad), []byte("\xff\xc0\x00\xed"))
		for _, want := range []int{0, 429} {
			var r authv3.CheckResponse
			err := g.conn.Invoke(t.Context(), authv3.Authorization_Check_FullMethodName,
				&frame{mem.BufferSlice{mem.SliceBuffer(message)}}, &r, grpc.ForceCodecV2(newCodec()))
			if err != nil || refusal(&r) != want {
				t.Errorf("%s: status %d, error %v; want %d", name, refusal(&r), err, want)
			}
		}
	}
}

func TestAPanicRefusesOneRequest(t *testing.T) {
	g := start(t, rule("sliding_log 1/1m"))
	g.broken.Store(true)
	for range 50 {
		g.expect(500, ask{})
	}
	g.broken.Store(false)
	g.expect(0, ask{})
	if n := g.logs.FilterMessageSnippet("check failed").Len(); n == 0 || n > 20 {
		t.Errorf("%d log lines", n)
	}
}

func TestConcurrentCallsKeepTheirOwnBuffers(t *testing.T) {
	g := start(t, rule("key header:x\nsliding_log 10/1m"))
	var wg sync.WaitGroup
	var admitted [8]atomic.Int32
	for i := range 800 {
		wg.Go(func() {
			client := i % len(admitted)
			// Sizes on both sides of gRPC's frames and pools.
			r, err := g.try(t.Context(), ask{headers: map[string]string{"x": strings.Repeat("k", 1<<(2*client+1))}})
			if err != nil {
				t.Error(err)
			} else if refusal(r) == 0 {
				admitted[client].Add(1)
			}
		})
	}
	wg.Wait()
	for client := range admitted {
		if n := admitted[client].Load(); n != 10 {
			t.Errorf("client %d had %d requests admitted", client, n)
		}
	}
}

func TestQueueing(t *testing.T) {
	g := start(t, rule(slowQueue))
	g.expect(0, ask{})

	tight, cancel := context.WithTimeout(t.Context(), 52*time.Second)
	defer cancel()
	if r, err := g.try(tight, ask{}); err != nil || refusal(r) != 429 {
		t.Errorf("a wait of 50 s with 52 s to answer: %v, %v", r, err)
	}

	ample, hangUp := context.WithTimeout(t.Context(), time.Minute)
	held := g.hold(ample)
	hangUp()
	if err := <-held; status.Code(err) != codes.Canceled {
		t.Errorf("hanging up gave %v", err)
	}
	g.awaitHeld(0)

	// The place is free again, or this wait would be 50 s longer.
	g.elapsed.Store(int64(50*time.Second - time.Millisecond))
	if got := told(g.expect(0, ask{}), "verdict"); got != "delay" {
		t.Errorf("verdict %q", got)
	}
}

func TestADeadlineThatIsAllButOverLeavesNoTimeToQueue(t *testing.T) {
	if got := maxWait(time.Now().Add(time.Millisecond)); got != time.Nanosecond {
		t.Errorf("may hold for %v, where 0 means for ever", got)
	}
}
