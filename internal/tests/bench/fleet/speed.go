package main

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/go-redis/redis_rate/v10"
	"github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"

	"github.com/ccguard/ccguard/internal/tests/testbed"
)

func goRedis(t testbed.T, r *testbed.Redis) *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: r.Addr, PoolSize: 32})
	t.Cleanup(func() { _ = client.Close() })
	return client
}

// strictSpeed has every decision admit, since ccguard refuses without Redis.
func strictSpeed(t testbed.T) {
	r := testbed.StartRedis(t)
	peer := redis_rate.NewLimiter(goRedis(t, r))
	contenders := []contender{func(client int) bool {
		result, err := peer.Allow(context.Background(), address(client).String(), redis_rate.PerHour(10_000))
		return err == nil && result.Allowed == 1
	}}
	for _, algorithm := range algorithms {
		contenders = append(contenders, startNode(t, redisLine(r, "strict"), algorithm+" 10000/1h").admits)
	}
	header(append([]string{"Callers", "Clients", "redis_rate, decisions/s"}, algorithms...)...)
	for _, l := range []load{{1, 1000, 150 * time.Millisecond}, {32, 1000, 250 * time.Millisecond}, {256, 100_000, 250 * time.Millisecond}} {
		rates := l.race(t, func() {
			r.Do("EVAL", `for _, k in ipairs(redis.call('KEYS', '*')) do if not k:find('ledger') then redis.call('DEL', k) end end return 1`, "0")
		}, contenders...)
		cells := []string{strconv.Itoa(l.callers), strconv.Itoa(l.clients), fmt.Sprintf("%.0f", rates[0])}
		for _, rate := range rates[1:] {
			cells = append(cells, fmt.Sprintf("%.2f×", rate/rates[0]))
		}
		row(cells...)
	}
}

// clientSpeed compares the two Redis clients on one small script.
func clientSpeed(t testbed.T) {
	const source = "return redis.call('INCR', KEYS[1])"
	r, ctx := testbed.StartRedis(t), context.Background()
	theirs, theirScript, ourScript := goRedis(t, r), redis.NewScript(source), rueidis.NewLuaScript(source)
	ours, err := rueidis.NewClient(rueidis.ClientOption{InitAddress: []string{r.Addr}, DisableCache: true, PipelineMultiplex: -1})
	must(t, err)
	t.Cleanup(ours.Close)
	header("Callers", "go-redis, calls/s", "rueidis")
	for _, callers := range []int{1, 4, 32} {
		rates := load{callers, 1000, 150 * time.Millisecond}.race(t, func() {},
			func(i int) bool { return theirScript.Run(ctx, theirs, []string{strconv.Itoa(i)}).Err() == nil },
			func(i int) bool { return ourScript.Exec(ctx, ours, []string{strconv.Itoa(i)}, nil).Error() == nil })
		row(strconv.Itoa(callers), fmt.Sprintf("%.0f", rates[0]), fmt.Sprintf("%.2f×", rates[1]/rates[0]))
	}
}

// asyncCost runs one caller flat out. The reconciling and Redis run meanwhile on
// the same machine. Counts that they cannot keep up with are dropped, and shown.
func asyncCost(t testbed.T) {
	header("Rule", "Clients", "Local, ns", "async", "Redis calls per 1,000 decisions", "Counts not shared")
	for _, rule := range []string{"sliding_window 1000000000/1h", "token_bucket 1000000000/1h"} {
		for _, clients := range []int{1, 1000} {
			must(t, testbed.Run(func(t testbed.T) {
				local, shared := startNode(t, "", rule), startNode(t, redisLine(testbed.StartRedis(t), "async"), rule)
				l := load{1, clients, 250 * time.Millisecond}
				// The pause lets the last round's reconciling end.
				rates := l.race(t, func() { time.Sleep(60 * time.Millisecond) }, local.admits, shared.admits)
				h, decisions := shared.cluster.Health(), rates[1]*l.lasts.Seconds()*float64(*rounds)
				row("`"+rule+"`", strconv.Itoa(clients), fmt.Sprintf("%.0f", 1e9/rates[0]), fmt.Sprintf("%.2f×", rates[0]/rates[1]),
					fmt.Sprintf("%.3f", 1000*float64(h.Calls)/decisions), fmt.Sprintf("%.0f%%", 100*float64(h.Unshared)/decisions))
			}))
		}
	}
}
