package e2e

import (
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ccguard/ccguard/internal/tests/testbed"
)

var envoyDoors = []testbed.Kind{testbed.EnvoyServe, testbed.ExtProcServe}

// startBalancer returns the address of an Envoy that balances each call over the replicas.
func startBalancer(t *testing.T, kind testbed.Kind, replicas []*testbed.Replica, origins ...*testbed.Origin) string {
	addr := testbed.FreeAddr(t)
	testbed.StartEnvoy(t, testbed.PatientEnvoy(testbed.FleetEnvoyConfig(t, kind, addr, replicas, origins...)), addr)
	return addr
}

// keepSending has n clients send requests to each address, one after another, until stop is called.
func keepSending(t *testing.T, n int, pause time.Duration, addrs []string, observe func(testbed.Response)) (stop func()) {
	client := testbed.NewClient()
	var stopped atomic.Bool
	var clients sync.WaitGroup
	for i := range n * len(addrs) {
		clients.Go(func() {
			for ; !stopped.Load(); time.Sleep(pause) {
				r, err := client.Do(addrs[i%len(addrs)], testbed.Request{})
				if err != nil {
					t.Error(err)
					return
				}
				observe(r)
			}
		})
	}
	stop = func() {
		stopped.Store(true)
		clients.Wait()
		client.Close()
	}
	t.Cleanup(stop)
	return stop
}

func TestThreeReplicasNeverPassAStrictLimitOnConcurrency(t *testing.T) {
	t.Parallel()
	const limit = 20
	for _, kind := range envoyDoors {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			var mu sync.Mutex
			var arrived, inFlight, most int
			origin := testbed.StartOrigin(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
				mu.Lock()
				arrived, inFlight, most = arrived+1, inFlight+1, max(most, inFlight+1)
				takes := 200 * time.Millisecond
				if arrived%50 == 1 { // longer than a replica once waited for a first report
					takes = 4 * time.Second
				}
				mu.Unlock()
				time.Sleep(takes)
				mu.Lock()
				defer mu.Unlock()
				inFlight--
			}))
			replicas := testbed.StartReplicas(t, 3,
				"redis "+testbed.StartRedis(t).URL()+" {\nsync strict\ntimeout 30s\n}\n"+envoyPolicy("default", "key global\nconcurrency 20"))
			addrs := []string{startBalancer(t, kind, replicas, origin), startBalancer(t, kind, replicas, origin)}

			// Each Envoy reports to one replica, so at least one gets no reports.
			began := time.Now()
			stop := keepSending(t, limit, 100*time.Millisecond, addrs, func(testbed.Response) {})
			testbed.Eventually(t, "the leases to turn over", func() bool { return time.Since(began) > 5*time.Second && origin.Hits() > 10*limit })
			if stop(); most != limit {
				t.Errorf("the origin had %d requests at once, want %d", most, limit)
			}
		})
	}
}

func TestReplacingAReplicaLosesNoCheck(t *testing.T) {
	t.Parallel()
	for _, kind := range envoyDoors {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			origin, replicas := testbed.StartOrigin(t, nil), testbed.StartReplicas(t, 2, envoyPolicy("default", "action deny"))
			var refused atomic.Int64
			stop := keepSending(t, 4, 10*time.Millisecond, []string{startBalancer(t, kind, replicas, origin)}, func(r testbed.Response) {
				if r.Status == http.StatusForbidden {
					refused.Add(1)
				}
			})
			awaitMore := func() {
				want := refused.Load() + 50
				testbed.Eventually(t, "refusals", func() bool { return refused.Load() > want })
			}
			awaitMore()
			replicas[0].Replace()
			awaitMore()
			if stop(); origin.Hits() > 0 {
				t.Errorf("%d requests passed unchecked", origin.Hits())
			}
		})
	}
}
