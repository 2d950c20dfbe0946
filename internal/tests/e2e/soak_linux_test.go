package e2e

import (
	"flag"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ccguard/ccguard/internal/tests/testbed"
)

var soakTime = flag.Duration("soak", 0, "run the soak tests in full, and TestSoakEndsLevel for this long")

// soakSize returns short under `make test`, and full under `make soak`.
func soakSize(short, full int) int {
	if *soakTime > 0 {
		return full
	}
	return short
}

const (
	soakWorkers = 8
	// soakLimit is what the flooder may have, in a window that outlasts the test.
	soakLimit   = 50
	soakFlooder = "192.0.2.1"
)

// soakRules returns rules in which only the limit of "visitors" follows the version.
func soakRules(version int) string {
	return fmt.Sprintf(`memory 2MiB
policy default {
	rule flooder {
		match {
			path /flood
		}
		sliding_window %d/1d
	}
	rule visitors {
		token_bucket %d/1m
	}
	rule trap {
		match {
			path /trap
		}
		sliding_log 1/1d
		ban 1h {
			after 1
		}
	}
	rule missing {
		sliding_window 100/1m
		count_status 404
	}
}`, soakLimit, 100+version)
}

// soakLoad keeps a door busy with a flooder and with visitors, each of whom has a new address.
type soakLoad struct {
	t                        *testing.T
	sent, served, flooderGot atomic.Int64
	stopped                  atomic.Bool
	workers                  sync.WaitGroup
	mu                       sync.Mutex
	dropped, badReply        []string
}

func startSoakLoad(t *testing.T, d *testbed.Door) *soakLoad {
	l := &soakLoad{t: t}
	for range soakWorkers {
		l.workers.Go(func() {
			client := testbed.NewClient()
			defer client.Close()
			for !l.stopped.Load() {
				l.send(client, d.Addr)
			}
		})
	}
	t.Cleanup(l.stop)
	l.await()
	return l
}

func (l *soakLoad) send(client *testbed.Client, addr string) {
	n := l.sent.Add(1)
	r := testbed.Request{Client: fmt.Sprintf("2001:db8:%x:%x::1", n>>16&0xffff, n&0xffff)}
	flood := n%4 == 0
	if flood {
		r = testbed.Request{Path: "/flood", Client: soakFlooder}
	}
	response, err := client.Do(addr, r)
	if response.Status == http.StatusOK {
		l.served.Add(1)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case err != nil:
		l.dropped = append(l.dropped, err.Error())
	case flood && response.Status == http.StatusOK:
		l.flooderGot.Add(1)
	case response.Status != http.StatusOK && (!flood || response.Status != http.StatusTooManyRequests):
		l.badReply = append(l.badReply, fmt.Sprintf("%d for %s", response.Status, r.Client))
	}
}

// await returns once the load has gone on for some requests more.
func (l *soakLoad) await() { l.awaitMore(4 * soakWorkers) }

func (l *soakLoad) awaitMore(n int) {
	l.t.Helper()
	goal := l.sent.Load() + int64(n)
	testbed.Eventually(l.t, "the load to go on", func() bool { return l.sent.Load() >= goal })
}

func (l *soakLoad) stop() {
	l.stopped.Store(true)
	l.workers.Wait()
}

// finish stops the load and fails the test unless every visitor was served.
func (l *soakLoad) finish(mayDrop bool) {
	l.t.Helper()
	l.stop()
	l.t.Logf("%d requests, %d without an answer", l.sent.Load(), len(l.dropped))
	if len(l.dropped) > 0 && !mayDrop {
		l.t.Errorf("%d requests were dropped, the first with: %s", len(l.dropped), l.dropped[0])
	}
	if len(l.badReply) > 0 {
		l.t.Errorf("%d requests had a wrong status, the first %s", len(l.badReply), l.badReply[0])
	}
}

func (l *soakLoad) wantExactLimit() {
	l.t.Helper()
	if got := l.flooderGot.Load(); got != soakLimit {
		l.t.Errorf("the flooder got %d requests through, want %d", got, soakLimit)
	}
}

// soakLevel is what a guard holds when it is idle.
type soakLevel struct{ goroutines, descriptors, residentMiB int }

var soakGoroutines = regexp.MustCompile(`(?m)^go_goroutines (\d+)$`)

func measureSoakLevel(t *testing.T, d *testbed.Door) soakLevel {
	t.Helper()
	found := soakGoroutines.FindStringSubmatch(d.Ask(testbed.Request{Path: "/metrics"}).Body)
	if found == nil {
		t.Fatal("the metrics lack go_goroutines")
	}
	goroutines, _ := strconv.Atoi(found[1])
	usage := d.Guard.Usage()
	return soakLevel{goroutines, usage.Descriptors, usage.Resident >> 20}
}

// wantSoakLevel allows for freed memory that Go has not returned yet:
// 10 to 15 MiB in a Caddy that has been reloaded, with or without our handler.
func wantSoakLevel(t *testing.T, d *testbed.Door, before soakLevel) {
	t.Helper()
	// Caddy would keep those of its earlier configs for minutes.
	d.Origin.HangUp()
	var after soakLevel
	defer func() { t.Logf("before %+v, after %+v", before, after) }()
	testbed.Eventually(t, "goroutines, descriptors and memory to be level", func() bool {
		after = measureSoakLevel(t, d)
		return after.goroutines <= before.goroutines+4 &&
			after.descriptors <= before.descriptors+2 &&
			after.residentMiB <= before.residentMiB+24
	})
}

var soakEnvoy = strings.NewReplacer(
	// A busy machine must not make a check fail open.
	"timeout: 1.25s", "timeout: 30s",
	// The testbed would keep the access log in memory.
	"stream.v3.StdoutAccessLog", "file.v3.FileAccessLog\n                      path: /dev/null",
).Replace

func soakEach(t *testing.T, kinds []testbed.Kind, test func(*testing.T, *testbed.Door)) {
	for _, kind := range kinds {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			test(t, testbed.StartDoor(t, kind, testbed.DoorOptions{
				Rules: soakRules(0),
				// Frequent collections keep garbage from hiding a leak, or passing for one.
				Env:       []string{"GOGC=50"},
				EditEnvoy: soakEnvoy,
			}))
		})
	}
}

var soakGuards = []testbed.Kind{testbed.Caddy, testbed.EnvoyServe}

func soakEarnBan(t *testing.T, d *testbed.Door, client string) {
	t.Helper()
	d.Do(testbed.Request{Path: "/trap", Client: client})
	d.Do(testbed.Request{Path: "/trap", Client: client})
	soakWantBanned(t, d, client)
}

func soakWantBanned(t *testing.T, d *testbed.Door, client string) {
	t.Helper()
	// After a restart, Envoy fails open until it has connected again.
	testbed.Eventually(t, client+" to be banned", func() bool { return d.Do(testbed.Request{Client: client}).Verdict == "banned" })
}

func TestSoakReloads(t *testing.T) {
	soakEach(t, testbed.Kinds, func(t *testing.T, d *testbed.Door) {
		soakEarnBan(t, d, "192.0.2.7")
		earlier := d.Origin.Hits()
		load := startSoakLoad(t, d)
		load.awaitMore(100)
		before := measureSoakLevel(t, d)
		for version := 1; version <= soakSize(20, 100); version++ {
			rules, broken := soakRules(version), version%10 == 0
			if broken {
				// One mistake that the parser finds, and one that shows only when the rules are loaded.
				mistake := []string{"dney 192.0.2.9", "deny_file absent.txt"}[version/10%2]
				rules = strings.Replace(rules, "rule flooder", mistake+"\nrule flooder", 1)
			}
			if err := d.Reload(rules); (err != nil) != broken {
				t.Fatalf("reload %d: error %v", version, err)
			}
			load.await()
		}
		// With or without ccguard, Caddy resets the connections that reach its old
		// listener as that closes. Their requests are never handled, so whatever
		// was admitted must still have been answered.
		load.finish(d.Envoy == nil)
		if admitted, served := d.Origin.Hits()-earlier, int(load.served.Load()); admitted != served {
			t.Errorf("%d requests were admitted, and %d answered", admitted, served)
		}
		load.wantExactLimit()
		soakWantBanned(t, d, "192.0.2.7")
		wantSoakLevel(t, d, before)
	})
}

func TestSoakKills(t *testing.T) {
	soakEach(t, soakGuards, func(t *testing.T, d *testbed.Door) {
		load := startSoakLoad(t, d)
		for round := range soakSize(1, 10) {
			soakEarnBan(t, d, fmt.Sprint("198.51.100.", round))
			// A ban is promised to be on disk after a second.
			time.Sleep(time.Second)
			d.Restart()
			for earlier := range round + 1 {
				soakWantBanned(t, d, fmt.Sprint("198.51.100.", earlier))
			}
			load.await()
		}
		// Killing Caddy kills the proxy. Envoy must serve on.
		load.finish(d.Envoy == nil)
	})
}

func TestSoakFullStateDir(t *testing.T) {
	soakEach(t, soakGuards, func(t *testing.T, d *testbed.Door) {
		limitFiles := func(size uint64) {
			if err := unix.Prlimit(d.Guard.PID(), unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: size, Max: unix.RLIM_INFINITY}, nil); err != nil {
				t.Fatal(err)
			}
		}
		const full, freed = "are not being saved", "being saved again"
		load := startSoakLoad(t, d)
		limitFiles(0)
		bans := soakSize(20, 250)
		for i := range bans {
			soakEarnBan(t, d, fmt.Sprint("198.51.100.", i))
		}
		d.Guard.WaitLog(full)
		load.awaitMore(soakSize(8*soakLimit, 20_000))
		load.finish(false)
		load.wantExactLimit()

		limitFiles(unix.RLIM_INFINITY)
		d.Guard.WaitLog(freed)
		if lines := strings.Count(d.Guard.Log(), full); lines != 1 {
			t.Errorf("the full disk was logged %d times", lines)
		}
		d.Restart()
		for i := range bans {
			soakWantBanned(t, d, fmt.Sprint("198.51.100.", i))
		}
	})
}

func TestSoakGuardStoppedBehindEnvoy(t *testing.T) {
	t.Parallel()
	d := testbed.StartDoor(t, testbed.EnvoyServe, testbed.DoorOptions{Rules: soakRules(0)})
	soakEarnBan(t, d, "192.0.2.7")
	load := startSoakLoad(t, d)
	for range soakSize(1, 10) {
		if err := d.Guard.Stop(); err != nil {
			t.Fatalf("SIGTERM: %v", err)
		}
		load.await()
		d.Restart()
		soakWantBanned(t, d, "192.0.2.7")

		// Frozen, it keeps its connections and answers nothing.
		d.Guard.Signal(syscall.SIGSTOP)
		testbed.Eventually(t, "Envoy to fail open", func() bool { return d.Do(testbed.Request{Client: "192.0.2.7"}).Status == http.StatusOK })
		d.Guard.Signal(syscall.SIGCONT)
		soakWantBanned(t, d, "192.0.2.7")
	}
	load.finish(false)
}

// The long run fills `memory` many times over with new addresses.
func TestSoakEndsLevel(t *testing.T) {
	soakEach(t, soakGuards, func(t *testing.T, d *testbed.Door) {
		load := startSoakLoad(t, d)
		runUntil := func(end time.Time) {
			for load.awaitMore(500); time.Now().Before(end); {
				load.awaitMore(500)
			}
		}
		start := time.Now()
		runUntil(start.Add(*soakTime / 5))
		before := measureSoakLevel(t, d)
		runUntil(start.Add(*soakTime))
		load.finish(false)
		load.wantExactLimit()
		wantSoakLevel(t, d, before)
	})
}
