package top

import (
	"math/rand/v2"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/ccguard/ccguard/internal/requests/key"
)

const start = int64(1_900_000_020 * time.Second) // a whole minute

func client(i int) key.Key {
	return key.Network(netip.AddrFrom4([4]byte{10, byte(i >> 16), byte(i >> 8), byte(i)}), 32, 64)
}

func TestFewKeysAreCountedExactlyForTwoPeriods(t *testing.T) {
	var tracker Tracker
	now := start
	for i := range size {
		for range i + 1 {
			now += int64(5 * time.Millisecond)
			tracker.Add(now, client(i), "/", strings.Repeat("x", 1000))
		}
	}
	top := tracker.Top(start+2*period-1, 1000)
	for rank, e := range top {
		if e.Key != client(size-1-rank) || e.Count != uint64(size-rank) || e.Path != "/" || len(e.UserAgent) != textBytes {
			t.Fatalf("number %d is %+v", rank, e)
		}
	}
	if later := tracker.Top(start+2*period, 10); len(top) != size || len(later) != 0 {
		t.Errorf("there are %d entries, and later %d", len(top), len(later))
	}
}

func TestANewcomerReplacesALightestEntry(t *testing.T) {
	var tracker Tracker
	random := rand.New(rand.NewPCG(1, 2))
	for i := range int64(30_000) {
		now := start + i*int64(10*time.Millisecond)
		tracker.Add(now, client(random.IntN(1+random.IntN(1000))), "", "")
		chosen := tracker.entries[tracker.lightest()].weight
		for _, e := range tracker.entries {
			if e.weight < chosen {
				t.Fatalf("event %d: an entry of %d would go before one of %d", i, chosen, e.weight)
			}
		}
	}
}

func TestAFloodIsSampledAndItsHeavyKeysAreFound(t *testing.T) {
	var tracker Tracker
	const events = 1_000_000 // in ten seconds
	random, sampled := rand.New(rand.NewPCG(3, 4)), 0
	for i := range events {
		k := client(100 + i)
		if n := random.IntN(10); n < 3 {
			k = client(n)
		}
		if tracker.Wants(uint64(i)) {
			tracker.Add(start+int64(i)*int64(10*time.Microsecond), k, "", "")
			sampled++
		}
	}
	for _, e := range tracker.Top(start+int64(10*time.Second), 3) {
		if !client(0).Widen(126).Contains(e.Key) || e.Count < events/10*85/100 || e.Count > events/10*115/100 {
			t.Errorf("%s has %d, want one of the first three with about %d", e.Key, e.Count, events/10)
		}
	}
	if sampled > 20*samplesPerSecond {
		t.Errorf("%d events were sampled", sampled)
	}
}
