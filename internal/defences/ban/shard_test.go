package ban

import (
	"math/rand/v2"
	"net/netip"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/ccguard/ccguard/internal/requests/key"
)

func numbered(i int) key.Key {
	return key.Network(netip.AddrFrom4([4]byte{10, byte(i >> 16), byte(i >> 8), byte(i)}), 32, 128)
}

func TestShardAgreesWithAMap(t *testing.T) {
	random, scopes := rand.New(rand.NewPCG(1, 2)), []*Scope{{}, {}}
	sh, model := shard{seed: &key.Seed{1, 2, 3, 0x9e3779b97f4a7c15}}, map[subject]int64{}
	for step := range int64(50_000) {
		of := subject{scopes[random.IntN(2)], numbered(random.IntN(300))}
		want, present := model[of]
		if got := sh.find(of); (got != nil) != present || present && got.until != want || len(sh.entries) != len(model) {
			t.Fatalf("step %d: got %v, want %d (%v)", step, got, want, present)
		}
		// It fills and empties in turn.
		if growing := step/2500%2 == 0; len(model) > 0 && (random.IntN(5) == 0) == growing {
			i := random.IntN(len(model))
			delete(model, sh.entries[i].subject)
			sh.delete(i)
		} else if !present {
			model[of] = step
			sh.add(entry{of, record{until: step}})
		}
	}
}

func TestFirstIsTheHeadOfTheWholeListSorted(t *testing.T) {
	const now = int64(time.Hour)
	l, random := NewList(1<<30), rand.New(rand.NewPCG(3, 4))
	var all []Ban
	for i := range 5000 {
		b := Ban{Policy: []string{"", "a", "b"}[i%3], Key: numbered(i / 2), Rule: "r", Until: time.Unix(0, now-5+random.Int64N(50))}
		if b.Forget = b.Until.Add(time.Hour); i%200 == 0 {
			b.Rule = ""
		}
		l.Put(l.Scope(b.Policy), b, now)
		l.Put(NewShadowScope(b.Policy), b, now)
		if b.Until.UnixNano() > now && b.Policy != "b" {
			all = append(all, b)
		}
	}
	slices.SortFunc(all, Compare)
	if all[0].Rule != "" || all[100].Rule == "" || !all[100].Until.After(all[1000].Until) {
		t.Fatalf("the order is %v, %v, %v", all[0], all[100], all[1000])
	}
	for _, n := range []int{0, 1, 100, 10_000} {
		first, total := l.First(now, n, func(policy string, _ key.Key) bool { return policy != "b" })
		if total != len(all) || !slices.Equal(first, all[:min(n, len(all))]) {
			t.Errorf("the first %d of %d differ; there are %d", n, total, len(all))
		}
	}
}

func fullList(bans int) *List {
	l := NewList(int64(bans) * RecordBytes)
	for i := range bans + bans/10 {
		l.Escalate(l.Scope("p"), numbered(i), int64(i+1), Terms{Rule: "r", First: time.Hour, Max: time.Hour})
	}
	return l
}

func TestAFullListLeavesRoomForGarbage(t *testing.T) {
	heap := func() int64 {
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		return int64(m.HeapAlloc)
	}
	for _, bans := range []int{70_000, 242_000} {
		before := heap()
		l := fullList(bans)
		if used := heap() - before; used > l.Bytes()*2/3 {
			t.Errorf("%d bans take %d bytes, and are charged %d", bans, used, l.Bytes())
		}
	}
}

func BenchmarkHalfAMillionBans(b *testing.B) {
	l := fullList(500_000)
	for name, n := range map[string]int{"count": 0, "first100": 100} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				l.First(0, n, nil)
			}
		})
	}
}
