package ban

import (
	"net/netip"
	"testing"
	"time"

	"github.com/ccguard/ccguard/internal/requests/key"
)

const start, minute = int64(1_900_000_000 * time.Second), int64(time.Minute)

var terms = Terms{Rule: "r", First: time.Minute, Max: 5 * time.Minute}

func client(i int) key.Key {
	return key.Network(netip.AddrFrom4([4]byte{10, byte(i >> 16), byte(i >> 8), byte(i)}), 32, 128)
}

func manual(k key.Key, until int64) Ban { return Ban{Key: k, Until: time.Unix(0, until)} }

func TestRepeatsDoubleUpToMaxUntilTheyAreForgotten(t *testing.T) {
	l, now := NewList(1<<20), start
	for _, step := range []struct{ pause, length int64 }{{0, 1}, {0, 2}, {4, 4}, {0, 5}, {5, 1}} {
		now += step.pause * minute
		b, ok := l.Escalate(l.Scope("p"), client(1), now, terms)
		if _, again := l.Escalate(l.Scope("p"), client(1), now, terms); !ok || again || b.Until.UnixNano() != now+step.length*minute {
			t.Fatalf("%+v: got %+v, %v, and at once again %v", step, b, ok, again)
		}
		now = b.Until.UnixNano()
	}
}

func TestAnAddressHasTheLongestBanAroundItInItsScope(t *testing.T) {
	l := NewList(1 << 20)
	s := l.Scope("p")
	l.Escalate(s, client(1), start, terms)
	l.Put(s, manual(client(0).Widen(120), start+2*minute), start)
	l.Put(s, manual(key.FromPrefix(netip.MustParsePrefix("::/0")), start+9*minute), start)
	for _, c := range []struct {
		scope          *Scope
		client         int
		now, wantUntil int64
	}{{s, 1, start, start + 2*minute}, {s, 255, start, start + 2*minute}, {s, 256, start, 0}, {s, 1, start + 2*minute, 0}, {l.Scope("other"), 1, start, 0}} {
		if hit := l.FindAddress(c.scope, client(c.client), c.now); hit.Until != c.wantUntil {
			t.Errorf("%+v: got %+v", c, hit)
		}
	}
}

func TestABanFromElsewhereIsNewsOnlyIfItDiffers(t *testing.T) {
	l := NewList(1 << 20)
	for i, step := range []struct {
		rule  string
		until int64
		news  bool
	}{{"r", 2 * minute, true}, {"r", 2*minute + 1e8, false}, {"r", minute, false}, {"r", 3 * minute, true}, {"", minute, true}, {"", -minute, false}} {
		if news := l.Merge(l.Scope(""), Ban{Key: client(1), Rule: step.rule, Until: time.Unix(0, start+step.until)}, start); news != step.news {
			t.Errorf("step %d: news is %v", i, news)
		}
	}
}

func TestAFullListKeepsManualBansAndHidesShadowOnes(t *testing.T) {
	const capacity = 2000
	l, shadow := NewList(capacity*RecordBytes), NewShadowScope("")
	for i := range 50 {
		l.Put(l.Scope(""), manual(client(i), start+1), start)
	}
	for i := range 5 * capacity {
		l.Escalate(shadow, client(i), start, terms)
		l.Escalate(l.Scope(""), client(100+i), start, terms)
	}
	var manuals, all int
	l.Each(start, func(b Ban) {
		if all++; b.Rule == "" {
			manuals++
		}
	})
	if l.Bytes() != capacity*RecordBytes || manuals != 50 || uint64(all)+l.Evicted() != 5*capacity+50 {
		t.Errorf("%d bytes, %d bans of which %d are manual, and %d evicted", l.Bytes(), all, manuals, l.Evicted())
	}
}

func TestASweepMakesUpForThoseThatWereMissed(t *testing.T) {
	l := NewList(1 << 20)
	for i := range 1000 {
		l.Put(l.Scope(""), manual(client(i), start+int64(1+i%2)*minute), start)
	}
	for minutes, left := range []int64{1000, 500, 0} {
		now := start + int64(minutes)*minute
		if !l.Overdue(now) {
			t.Errorf("no sweep is due after %d minutes", minutes)
		}
		if l.Sweep(now); l.Bytes() != left*RecordBytes || l.Overdue(now) {
			t.Errorf("after %d minutes %d are left, want %d", minutes, l.Bytes()/RecordBytes, left)
		}
	}
}
