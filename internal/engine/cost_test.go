package engine_test

import (
	"strings"
	"testing"
	"time"

	"github.com/ccguard/ccguard/internal/engine"
)

func TestAdaptiveLeavesRoomForTheLargestCost(t *testing.T) {
	for _, algorithm := range []string{"sliding_window 100/1s", "sliding_log 100/1s", "token_bucket 100/1s", "sketch 100/1s"} {
		r := newRig(t, "under_attack { cpu 50 } rule a { "+algorithm+"; cost 40; adaptive 10% }")
		r.cpu = 100
		for range 600 {
			r.pass(250 * time.Millisecond)
			r.send(from(2))
			r.Maintain()
		}
		r.admits(from(1), 3, 1)
	}
}

func TestALongValueCannotDodgeItsCost(t *testing.T) {
	r := newRig(t, "rule a { sliding_log 10/1m; cost 5 { header_regexp X-Mode full } }")
	if d := r.answers(get(1, "X-Mode", "full"+strings.Repeat(" ", 17<<10)), engine.Denied, 0); d.Rule != engine.LongHeader {
		t.Errorf("it was denied by %q", d.Rule)
	}
}

func TestABanCoversTheWaitForACost(t *testing.T) {
	r := newRig(t, "rule a { token_bucket 1/s { burst 100 }; cost 100; ban 10s { after 1 } }")
	r.answers(from(1), engine.Allow, 0)
	r.answers(from(1), engine.Banned, 100*time.Second)
	r.answers(from(1), engine.Banned, 100*time.Second)
}

func TestAReceiptWithAnImpossibleCostIsMalformed(t *testing.T) {
	for cost, valid := range map[string]bool{"1f": true, "0": false, "-1": false, "ffffffff": false} {
		if err := new(engine.Receipt).Parse("2;8295b49492d1cc1d,10.0.1.2,0," + cost); (err == nil) != valid {
			t.Errorf("a cost of %s gave %v", cost, err)
		}
	}
}
