package e2e

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"go.uber.org/zap"

	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/node/admin"
	"github.com/ccguard/ccguard/internal/node/statefile"
	"github.com/ccguard/ccguard/internal/requests/key"
	"github.com/ccguard/ccguard/internal/tests/testbed"
)

func soakAddress(first byte, i int) netip.Addr {
	return netip.AddrFrom4([4]byte{first, byte(i >> 16), byte(i >> 8), byte(i)})
}

func soakRulesWithin(memoryMiB int) string {
	return strings.Replace(soakRules(0), "memory 2MiB", fmt.Sprintf("memory %dMiB", memoryMiB), 1)
}

func soakBans(t *testing.T, d *testbed.Door, limit int) (bans admin.Bans) {
	t.Helper()
	if err := json.Unmarshal([]byte(d.Ask(testbed.Request{Path: fmt.Sprint("/ccguard/bans?limit=", limit)}).Body), &bans); err != nil {
		t.Fatal(err)
	}
	return bans
}

// soakSend sends each of n clients' requests, from several connections.
func soakSend(t *testing.T, d *testbed.Door, n int, requests func(i int) []testbed.Request) {
	var workers sync.WaitGroup
	for first := range soakWorkers {
		workers.Go(func() {
			client := testbed.NewClient()
			defer client.Close()
			for i := first; i < n; i += soakWorkers {
				for _, r := range requests(i) {
					if _, err := client.Do(d.Addr, r); err != nil {
						t.Error(err)
						return
					}
				}
			}
		})
	}
	workers.Wait()
}

// fillStateFile stores as many bans of half an hour as fit in the memory, and returns their number.
func fillStateFile(t *testing.T, dir string, memoryMiB int) int {
	e := engine.New(engine.Options{})
	g, err := e.Stage(&config.Config{Memory: config.Size(memoryMiB << 20), Policies: []config.Policy{{Name: "default"}}})
	if err != nil {
		t.Fatal(err)
	}
	g.Commit()
	for i := 0; i%50_000 != 0 || e.Usage().Evictions == 0; i++ {
		client, until := soakAddress(10, i), e.Now().Add(30*time.Minute)
		e.Restore(engine.Ban{Policy: "default", Rule: "trap", Key: key.Network(client, 32, 64), Client: client, Until: until, Forget: until})
	}
	store, _ := statefile.Open(dir, e, zap.NewNop())
	if store.Close(); store.Err() != nil {
		t.Fatal(store.Err())
	}
	return e.Usage().Bans
}

// anonymousMiB is the resident memory less the files that are mapped.
func anonymousMiB(t *testing.T, p *testbed.Process) int {
	t.Helper()
	proc, err := procfs.NewProc(p.PID())
	if err != nil {
		t.Fatal(err)
	}
	status, err := proc.NewStatus()
	if err != nil {
		t.Fatal(err)
	}
	return int(status.RssAnon >> 20)
}

// The short run has 242,000 bans, and the long one over 500,000.
func TestSoakFullBanList(t *testing.T) {
	memoryMiB, earned := soakSize(64, 136), soakSize(1000, 50_000)
	for _, kind := range soakGuards {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			d := testbed.StartDoor(t, kind, testbed.DoorOptions{Rules: soakRulesWithin(memoryMiB), EditEnvoy: soakEnvoy})
			idle := anonymousMiB(t, d.Guard)
			d.Guard.Kill()
			stored := fillStateFile(t, d.StateDir, memoryMiB)
			d.Restart()
			soakEarnBan(t, d, "192.0.2.7")

			soakSend(t, d, earned, func(i int) []testbed.Request {
				trap := testbed.Request{Path: "/trap", Client: soakAddress(11, i).String()}
				return []testbed.Request{trap, trap}
			})
			// A ban is promised to be on disk after a second.
			time.Sleep(time.Second)
			file, err := os.Stat(filepath.Join(d.StateDir, "state.db"))
			if err != nil {
				t.Fatal(err)
			}
			grown, fileMiB := anonymousMiB(t, d.Guard)-idle, int(file.Size()>>20)
			if t.Logf("%d bans: %d MiB over idle, and a file of %d MiB", stored, grown, fileMiB); grown > 2*memoryMiB || fileMiB > memoryMiB {
				t.Errorf("that is too much for `memory %dMiB`", memoryMiB)
			}

			d.Restart()
			// The bans that were earned end last, and so are listed first.
			bans, back := soakBans(t, d, earned+1), 0
			for _, b := range bans.Bans {
				if b.Client.As4()[0] == 11 {
					back++
				}
			}
			if back != earned || bans.Total != stored {
				t.Errorf("%d of %d new bans are back, and %d of %d in all", back, earned, bans.Total, stored)
			}
		})
	}
}

func TestSoakRedisEvicts(t *testing.T) {
	t.Parallel()
	const bans = 20
	flood := soakSize(20, 5000)
	redis := testbed.StartRedis(t, "maxmemory 4mb", "maxmemory-policy volatile-ttl")
	options := testbed.DoorOptions{EditEnvoy: soakEnvoy, Rules: "redis " + redis.URL() + "\n" +
		strings.NewReplacer("token_bucket 100/1m", "sliding_window 100/1d", "ban 1h", "ban 10m").Replace(soakRulesWithin(64))}
	first, second := testbed.StartDoor(t, testbed.Caddy, options), testbed.StartDoor(t, testbed.EnvoyServe, options)
	for i := range bans {
		soakEarnBan(t, first, soakAddress(11, i).String())
		soakSend(t, first, flood, func(j int) []testbed.Request {
			return []testbed.Request{{Client: soakAddress(10, i*flood+j).String()}}
		})
		// These stand for other nodes' counts, so that a short flood fills Redis too.
		redis.Do("EVAL", "for i = 1, 300 do redis.call('SET', ARGV[1] .. ':' .. i, string.rep('x', 1000), 'EX', 3600) end return 1", "0", fmt.Sprint(i))
		if i == bans*3/4 { // as another policy of eviction might
			redis.Do("DEL", "ccguard:1:{ledger}:order")
		}
	}
	testbed.Eventually(t, "evictions", func() bool { return redis.Stat("evicted_keys") > 0 })
	for _, d := range []*testbed.Door{second, testbed.StartDoor(t, testbed.Caddy, options)} {
		testbed.Eventually(t, "every ban on another node", func() bool { return soakBans(t, d, 1).Total == bans })
	}
	if strings.Contains(first.Ask(testbed.Request{Path: "/metrics"}).Body, "ccguard_redis_losses_total 0") {
		t.Error("the loss was not counted")
	}
}
