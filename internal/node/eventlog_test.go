package node

import (
	"context"
	"net/netip"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/requests/key"
)

func banOf(i int) engine.Event {
	client := netip.AddrFrom4([4]byte{10, byte(i >> 16), byte(i >> 8), byte(i)})
	return engine.Event{Kind: engine.EventBanned, Ban: engine.Ban{Policy: "default", Rule: "r", Client: client, Key: key.Network(client, 32, 64)}}
}

// written returns the log of an eventLog that was given events, with a clock that stands still.
func written(onBan func(engine.Ban), feed func(*eventLog)) *observer.ObservedLogs {
	core, logs := observer.New(zap.InfoLevel)
	l := newEventLog(zap.New(core), func() time.Time { return time.Unix(1e9, 0) }, onBan)
	ctx, cancel := context.WithCancel(context.Background())
	feed(l)
	cancel()
	l.run(ctx)
	return logs
}

func TestEachBanIsOneLineUpToTheBudget(t *testing.T) {
	heard := 0
	logs := written(func(engine.Ban) { heard++ }, func(l *eventLog) {
		for i := range banBurst + 500 {
			shadow, remote := banOf(i), banOf(i)
			shadow.Shadow, remote.Remote = true, true
			l.note(shadow)
			l.note(remote)
			l.note(banOf(i))
			l.flush()
		}
	})
	real, shadow := logs.FilterMessage("banned").Len(), logs.FilterMessage("would ban").Len()
	if real != banBurst || shadow != shadowBurst || heard != banBurst+500 {
		t.Errorf("%d bans and %d shadow ones were logged, and OnBan heard of %d", real, shadow, heard)
	}
	if logs.FilterField(zap.Uint64("omitted", 500+banBurst+500-shadowBurst)).Len() != 1 {
		t.Errorf("the omitted lines are not counted: %v", logs.All()[logs.Len()-1])
	}
}

func TestStuckLogBlocksNobodyAndHoldsLittle(t *testing.T) {
	logs := written(nil, func(l *eventLog) {
		for range 3 * maxQueued {
			l.note(engine.Event{Kind: engine.EventRefused, Verdict: engine.Reject})
		}
		if len(l.queue) != maxQueued {
			t.Errorf("%d events are queued", len(l.queue))
		}
	})
	if n := logs.FilterMessage("refused").Len(); n != refusalLines {
		t.Errorf("%d refusals were logged", n)
	}
}
