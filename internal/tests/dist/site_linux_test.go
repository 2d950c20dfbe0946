package dist

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ccguard/ccguard/internal/tests/drill/origin"
	"github.com/ccguard/ccguard/internal/tests/testbed"
)

// startSite runs an origin that can answer 10 searches a second.
func startSite(t *testing.T) (addr string) {
	return testbed.StartOrigin(t, origin.New(origin.Spec{Workers: 4}, 1)).Addr
}

// startEnvoy runs a shipped config between the site and grpcAddr.
func startEnvoy(t *testing.T, kind testbed.Kind, site string) (addr string) {
	addr = testbed.FreeAddr(t)
	testbed.StartEnvoy(t, testbed.EnvoyConfigOf(t, kind, testbed.EnvoyAddrs{Listen: addr, Origin: site, Guard: grpcAddr}), addr)
	return addr
}

// status returns 0 if there is no answer.
func status(addr string, r testbed.Request) int {
	client := testbed.NewClient()
	defer client.Close()
	ctx, cancel := context.WithTimeout(context.Background(), 4*time.Second)
	defer cancel()
	response, _ := client.DoContext(ctx, addr, r)
	return response.Status
}

// awaitVisit waits until a page that the peer asks for has the status.
func awaitVisit(t *testing.T, addr, peer string, want int) {
	t.Helper()
	testbed.Eventually(t, fmt.Sprint(peer, " to get ", want), func() bool {
		return status(addr, testbed.Request{Path: "/article/1", Peer: peer}) == want
	})
}

// flood has ten users read pages for 15 s. After 5 s ever new addresses ask for ten times the searches
// that the site can answer. It returns the share of the users' requests of the last 7 s that were served.
func flood(t *testing.T, addr string) float64 {
	const perSecond = 100
	var requests sync.WaitGroup
	var asked, served atomic.Int64
	start := time.Now()
	for i := range 15 * perSecond {
		time.Sleep(time.Until(start.Add(time.Duration(i) * time.Second / perSecond)))
		if i >= 5*perSecond {
			requests.Go(func() {
				status(addr, testbed.Request{Path: fmt.Sprint("/search?s=", i), Peer: fmt.Sprintf("127.%d.%d.1", 100+i%100, i/100)})
			})
		}
		if i%10 == 0 {
			requests.Go(func() {
				got := status(addr, testbed.Request{Path: fmt.Sprint("/article/", i), Peer: fmt.Sprintf("127.%d.0.1", 1+i/10%10)})
				if i >= 8*perSecond {
					if asked.Add(1); got == http.StatusOK {
						served.Add(1)
					}
				}
			})
		}
	}
	requests.Wait()
	t.Logf("in the flood, %d of %d users' requests were served", served.Load(), asked.Load())
	return float64(served.Load()) / float64(asked.Load())
}

func expectGuarded(t *testing.T, addr string) {
	t.Helper()
	if flood(t, addr) < 0.9 {
		t.Error("want 90%")
	}
}

func TestTheFloodTakesAnUnguardedSiteDown(t *testing.T) {
	if flood(t, startSite(t)) > 0.1 {
		t.Error("want under 10%")
	}
}
