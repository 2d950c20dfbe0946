package engine_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ccguard/ccguard/internal/engine"
)

func TestALeakyBucketSpacesRequestsUpToItsQueue(t *testing.T) {
	r := newRig(t, "rule r { leaky_bucket 4/s { queue 500ms } }")
	r.answers(from(1), engine.Allow, 0)
	r.answers(from(1), engine.Delay, 250*time.Millisecond)
	hurried := from(1)
	hurried.MaxWait = 400 * time.Millisecond
	r.answers(hurried, engine.Reject, 100*time.Millisecond)
	r.answers(from(1), engine.Delay, 500*time.Millisecond)
	r.answers(from(1), engine.Reject, 250*time.Millisecond)
	r.pass(250 * time.Millisecond)
	r.answers(from(1), engine.Delay, 500*time.Millisecond)
}

func TestOnePolicyHoldsAtMost448Requests(t *testing.T) {
	r := newRig(t, "rule r { leaky_bucket 1/s { queue 5s }; ban 1h { after 1 } }")
	for i := range 448 {
		r.admits(from(i), 2, 2)
	}
	r.answers(from(999), engine.Allow, 0)
	r.answers(from(999), engine.Reject, time.Second) // and no strike
	r.pass(time.Second)
	r.admits(from(999), 2, 2)
	if held := r.Usage().Held; held != 1 {
		t.Errorf("%d are held, want 1", held)
	}
}

func TestOneKeyLeavesPlacesForOthersUnlessItIsGlobal(t *testing.T) {
	r := newRig(t, "rule r { leaky_bucket 1000/s { queue 1s } }")
	r.admits(from(1), 600, 1+224)
	r.admits(from(2), 600, 1+112)
	r.admits(from(3), 10, 10)
	newRig(t, "rule r { key global; leaky_bucket 1000/s { queue 1s } }").admits(from(1), 600, 1+448)
}

func TestAClientThatLeavesFreesItsPlaceForThoseBehind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, "rule r { leaky_bucket 1/s { queue 2s } }")
		r.answers(from(1), engine.Allow, 0)
		leaver, stayer := r.answers(from(1), engine.Delay, time.Second), r.answers(from(1), engine.Delay, 2*time.Second)
		began, held := time.Now(), make(chan error)
		go func() { held <- r.p.Hold(t.Context(), nil, &stayer) }()
		synctest.Wait()
		gone, cancel := context.WithCancel(t.Context())
		cancel()
		if err := r.p.Hold(gone, nil, &leaver); !errors.Is(err, context.Canceled) {
			t.Errorf("the leaver got %v", err)
		}
		last := r.answers(from(1), engine.Delay, 2*time.Second)
		if err := <-held; err != nil || time.Since(began) != time.Second {
			t.Errorf("the one behind got %v after %v, want 1s", err, time.Since(began))
		}

		go func() { held <- r.p.Hold(t.Context(), nil, &last) }()
		synctest.Wait()
		r.Drain()
		if err := <-held; err != nil || time.Since(began) != time.Second || r.Usage().Held != 0 {
			t.Errorf("a drain ended the hold with %v after %v", err, time.Since(began))
		}
	})
}
