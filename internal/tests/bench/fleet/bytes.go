package main

import (
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/ccguard/ccguard/internal/tests/testbed"
)

// bytesPerKey measures the growth of a fresh server's used_memory.
func bytesPerKey(t testbed.T) {
	header("Rule", "Requests of each client", "Clients", "Redis bytes per client")
	for _, c := range []struct {
		rule              string
		requests, clients int
	}{
		{"sliding_window 100/1h", 1, 50_000},
		{"token_bucket 100/1h", 1, 50_000},
		{"sliding_log 100/1h", 1, 50_000},
		{"sliding_log 100/1h", 100, 500},
		{"sliding_log 1000/1h", 1000, 50},
	} {
		must(t, testbed.Run(func(t testbed.T) {
			r := testbed.StartRedis(t)
			n := startNode(t, redisLine(r, "strict"), c.rule)
			before := settledMemory(r)
			const callers = 50
			var wg sync.WaitGroup
			for caller := range callers {
				wg.Go(func() {
					for i := range c.requests * c.clients / callers {
						n.admits((caller + i*callers) % c.clients)
					}
				})
			}
			wg.Wait()
			row("`"+c.rule+"`", strconv.Itoa(c.requests), strconv.Itoa(c.clients), fmt.Sprint((settledMemory(r)-before)/c.clients))
		}))
	}
}

// settledMemory gives the server time to finish rehashing, and leaves out the buffers of its clients.
func settledMemory(r *testbed.Redis) int {
	time.Sleep(300 * time.Millisecond)
	return r.Stat("used_memory") - r.Stat("mem_clients_normal")
}
