package extauthz

import (
	"context"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	authv3 "github.com/envoyproxy/go-control-plane/envoy/service/auth/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
)

// handleNow gives a check to the handler, with no connection in between.
func (g *guard) handleNow(ctx context.Context, a ask) (*authv3.CheckResponse, error) {
	message, err := proto.Marshal(a.message())
	g.must(err)
	c := calls.Get().(*call)
	c.received.BufferSlice = mem.BufferSlice{mem.SliceBuffer(message)}
	answer, err := g.service.handle(ctx, c)
	if err != nil {
		return nil, err
	}
	r := new(authv3.CheckResponse)
	return r, proto.Unmarshal(answer.(*frame).Materialize(), r)
}

func TestAnAbandonedCheckIsNotDecided(t *testing.T) {
	g := start(t, rule("sliding_log 1/1m"))
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := g.handleNow(ctx, ask{}); status.Code(err) != codes.Canceled {
		t.Errorf("got %v", err)
	}
	g.expect(0, ask{})
}

func TestABacklogOfLargeChecksIsRefusedInTimeAndDelaysNoOthers(t *testing.T) {
	g := start(t, rule("sliding_log 3/1m"))
	synctest.Test(t, func(t *testing.T) {
		large := ask{headers: map[string]string{"x": strings.Repeat("x", largeCheck)}}
		expect := func(a ask, status int, after time.Duration) {
			t.Helper()
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			began := time.Now()
			if r, err := g.handleNow(ctx, a); err != nil || refusal(r) != status || time.Since(began) != after {
				t.Errorf("got %v, %v after %v; want %d after %v", r, err, time.Since(began), status, after)
			}
		}
		g.service.large = make(turns, 1)
		g.service.large <- struct{}{}
		expect(large, 429, 500*time.Millisecond)
		expect(ask{}, 0, 0)
		time.AfterFunc(time.Millisecond, func() { <-g.service.large })
		expect(large, 0, time.Millisecond)
		expect(large, 0, 0)
	})
}

func TestALargeCheckGivesUpItsTurnWhileItWaitsForALease(t *testing.T) {
	g := start(t, rule("key header:key\nconcurrency 1"))
	synctest.Test(t, func(t *testing.T) {
		g.service.large = make(turns, 1)
		send := func(key string, want int) {
			a := ask{headers: map[string]string{"key": key, "x": strings.Repeat("x", largeCheck)}}
			if r, err := g.handleNow(t.Context(), a); err != nil || refusal(r) != want {
				t.Errorf("%s got %v, %v; want %d", key, r, err, want)
			}
		}
		send("ann", 0)
		var over sync.WaitGroup
		over.Go(func() { send("ann", 429) })
		synctest.Wait()
		if len(g.service.large) != 0 {
			t.Error("the large checks of other keys wait behind it")
		}
		over.Wait()
		send("bob", 0)
	})
}
