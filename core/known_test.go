package core_test

import (
	"fmt"
	"net/http"
	"net/netip"
	"testing"
	"time"

	"github.com/ccguard/ccguard/core"
	"github.com/ccguard/ccguard/internal/defences/known"
	"github.com/ccguard/ccguard/internal/engine/selector"
)

func TestInventedCredentialsPushOutNoKnownUser(t *testing.T) {
	now := time.Unix(1_900_000_000, 0)
	guard, err := core.New(core.Policy{Protect: true, Memory: 2 << 20}, core.WithClock(func() time.Time { return now }))
	if err != nil {
		t.Fatal(err)
	}
	visit := func(from netip.Addr, headers http.Header, after time.Duration) {
		now = now.Add(after)
		ticket := guard.Admit(&core.Request{Peer: from, Method: http.MethodGet, Target: "/", Headers: headers})
		defer ticket.Finish()
		ticket.Report(core.Response{Status: http.StatusOK, Latency: time.Millisecond / 2})
	}
	const users, batch = 200, 1000
	user := func(i int) netip.Addr { return netip.AddrFrom4([4]byte{10, 0, byte(i % users), 1}) }
	for i := range 2 * users {
		visit(user(i), nil, 50*time.Millisecond)
	}
	for i := range 60 * batch { // each batch twice
		visit(netip.MustParseAddr("203.0.113.1"), http.Header{"Authorization": {fmt.Sprint("Bearer ", i/(2*batch), "-", i%batch)}}, 5*time.Millisecond)
	}

	chooser, all := (*selector.Selector)(guard), 0
	for i := range users {
		if chooser.Policy().Explain(user(i)).Known.KnownFor == 0 {
			t.Fatalf("%v is forgotten", user(i))
		}
	}
	if chooser.Engine().Known().Each(now.UnixNano(), func(known.Reputation) { all++ }); all < users+500 || all > users+1100 {
		t.Errorf("%d clients are known", all)
	}
}
