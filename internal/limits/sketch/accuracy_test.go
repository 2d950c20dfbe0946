//go:build !race

package sketch

import (
	"math/rand/v2"
	"testing"
	"time"
)

func TestOneMiBTellsAHundredHeavyClientsFromAMillionLightOnes(t *testing.T) {
	const light, heavy, limit, passes = 1_000_000, 100, 100, 3
	for name, span := range map[string]int64{"at once": 0, "over the window": minute} {
		r := rand.New(rand.NewPCG(1, 2))
		s := New(1<<20, time.Minute)
		keys := make([]uint64, light+heavy)
		for i := range keys {
			keys[i] = r.Uint64()
		}
		refused, admitted := map[int]bool{}, make([]int, heavy)
		for i := range passes * light {
			now := start + span/(passes*light)*int64(i)
			if takes(s, keys[i%light], now, limit, 1) == 0 {
				refused[i%light] = true
			}
			if i%100 == 0 { // 300 requests from each heavy client
				h := i / 100 % heavy
				admitted[h] += takes(s, keys[light+h], now, limit, 1)
			}
		}
		t.Logf("%s: %d light clients refused, typical cell %d", name, len(refused), s.typical(s.latest.Load(), 0))
		if len(refused) >= light/1000 {
			t.Errorf("%s: %d light clients refused", name, len(refused))
		}
		for h, n := range admitted {
			if n > limit {
				t.Errorf("%s: heavy client %d got %d requests through", name, h, n)
			}
		}
	}
}
