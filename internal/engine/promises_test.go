package engine_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ccguard/ccguard/internal/engine"
)

var algorithms = []string{"sliding_window", "sliding_log", "token_bucket", "sketch"}

// together sends requests from the given number of clients at once, and returns how many of each were admitted.
func (r *rig) together(clients, each int) []atomic.Int64 {
	admitted := make([]atomic.Int64, clients)
	var wg sync.WaitGroup
	for i := range clients * 4 {
		wg.Go(func() { admitted[i%clients].Add(int64(r.admitted(from(i%clients), each/4))) })
	}
	wg.Wait()
	return admitted
}

func TestConcurrentRequestsGetExactlyTheLimit(t *testing.T) {
	for _, algorithm := range algorithms {
		for _, key := range []string{"client_ip", "global"} {
			for _, limit := range []int{500, 3001} {
				if n := newRig(t, fmt.Sprintf("rule r { key %s; %s %d/1m }", key, algorithm, limit)).together(1, 8000)[0].Load(); n != int64(limit) {
					t.Errorf("%s by %s admitted %d of %d", algorithm, key, n, limit)
				}
			}
		}
	}
}

func TestConcurrentRefusalsUseNoQuotaOfAnotherRule(t *testing.T) {
	for _, algorithm := range algorithms[:3] {
		r := newRig(t, fmt.Sprintf("rule site { key global; %s 1000/1m } rule client { %[1]s 10/1h }", algorithm))
		for range 2 {
			total, admitted := int64(0), r.together(200, 40)
			for i := range admitted {
				total += admitted[i].Load()
			}
			if total != 1000 {
				t.Errorf("%s: the site admitted %d of 1000", algorithm, total)
			}
			r.pass(70 * time.Second)
		}
	}
}

func TestRetryAfterIsTrueAndNoLongerThanNeeded(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 300 {
		var policy strings.Builder
		for i := range 1 + random.IntN(4) {
			fmt.Fprintf(&policy, "rule r%d { key %s; %s %d/%ds; %s }", i, []string{"client_ip", "global", "header:X"}[random.IntN(3)],
				[]string{"sliding_window", "sliding_log", "token_bucket", "leaky_bucket"}[random.IntN(4)], 1+random.IntN(9), 1+random.IntN(100),
				[]string{"", "", "action challenge"}[random.IntN(3)])
		}
		r, req := newRig(t, policy.String()), get(1, "Accept", []string{"text/html", "*/*"}[random.IntN(2)])
		for range 50 {
			r.pass(time.Duration(random.Int64N(2e9)))
			d := r.send(req)
			if !d.Verdict.Refuses() {
				continue
			}
			if r.pass(d.Wait - 1); d.Verdict == engine.Reject && !strings.Contains(policy.String(), "challenge") && r.admitted(req, 1) == 1 {
				t.Fatalf("%s: passed before the wait of %v was over", &policy, d.Wait)
			}
			if r.pass(1); r.admitted(req, 1) == 0 {
				t.Fatalf("%s: still refused after the wait of %v", &policy, d.Wait)
			}
		}
	}
}

func TestTimeThatRunsBackwardsMintsNoQuota(t *testing.T) {
	for _, algorithm := range algorithms {
		r := newRig(t, "rule r { "+algorithm+" 5/1m }")
		r.admits(from(1), 10, 5)
		for _, jump := range []time.Duration{-time.Hour, time.Hour, -time.Minute, time.Minute} {
			r.pass(jump)
			r.admits(from(1), 1, 0)
		}
	}
}

func TestKeyValuesCannotBeCraftedToCollide(t *testing.T) {
	r := newRig(t, "rule r { key header:A header:B; sliding_window 1/1m }")
	long := strings.Repeat("x", 100_000)
	for _, values := range [][2]string{
		{"ab", "c"}, {"a", "bc"}, {"abc", ""}, {"", "abc"}, {"", ""}, {"10.0.0.1", "10.0.0.1"}, {"10.0.0.1\x00", "10.0.0.1\x00"},
		{long + "1", "b"}, {long + "2", "b"},
	} {
		r.admits(get(1, "A", values[0], "B", values[1]), 2, 1)
	}
	r.admits(get(2), 2, 1)
}

func TestAStagedConfigurationThatIsReleasedChangesNothing(t *testing.T) {
	r := newRig(t, "rule r { sliding_window 5/1m }")
	r.admits(from(1), 3, 3)
	for i := range 60_000 {
		r.send(from(10 + i))
	}
	first := r.Current()
	g, err := r.stage("rule r { sliding_window 50/1m } rule other { sliding_log 1/s }", "memory 1MiB")
	if err != nil {
		t.Fatal(err)
	}
	g.Commit()
	g.Release()
	if r.Current() != first || r.Usage().Ceiling != 64<<20 || r.Usage().Evictions != 0 {
		t.Errorf("the first generation is not back in force as it was: %+v", r.Usage())
	}
	r.admits(from(1), 10, 2)
}

func TestARuleThatWentAwayComesBackEmpty(t *testing.T) {
	r := newRig(t, "rule r { sliding_window 5/1m }")
	r.admits(from(1), 10, 5)
	old := r.p
	r.load("rule r { sliding_log 5/1m }")
	r.admits(from(1), 10, 5)
	r.load("rule r { sliding_window 5/1m }")
	r.admits(from(1), 10, 5)
	if got := r.p.Stats().Rules[1].Verdicts[engine.Reject]; got != 15 {
		t.Errorf("the metrics have %d refusals over three loads, want 15", got)
	}
	r.p = old
	r.admits(from(2), 1, 1)
}

func TestARuleThatCannotFitInMemoryIsRefusedWithARemedyThatWorks(t *testing.T) {
	r := newRig(t, "rule r { sliding_window 1/s }")
	for _, rule := range []string{"sliding_log 10000/1h", "distinct 10000/1h path", "sketch 5/s { size 4MiB }"} {
		_, err := r.stage("rule big { "+rule+" }", "memory 4MiB")
		if err == nil || !strings.HasPrefix(err.Error(), "test.conf:") {
			t.Fatalf("%s: got %v", rule, err)
		}
		r.load("rule big { "+rule+" }", strings.Split(err.Error(), "`")[1])
	}
}

func TestARefusalPageMustBeASmallRegularFile(t *testing.T) {
	r, dir := newRig(t, "rule r { sliding_window 1/s }"), t.TempDir()
	large := filepath.Join(dir, "large.html")
	if err := os.WriteFile(large, make([]byte, 256<<10+1), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, path := range []string{large, os.DevNull} {
		if _, err := r.stage("refusal_page " + path + "; rule r { sliding_window 1/s }"); err == nil || !strings.Contains(err.Error(), "regular file of at most 256KiB") {
			t.Errorf("%s: got %v", path, err)
		}
	}
}
