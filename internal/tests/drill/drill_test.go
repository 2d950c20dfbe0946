package main

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/ccguard/ccguard/internal/tests/drill/load"
	"github.com/ccguard/ccguard/internal/tests/testbed"
)

func TestEveryMissIsShownAndARegressionFails(t *testing.T) {
	slight, grave := load.Miss{Target: load.NewServed, Got: 94, Want: 95}, load.Miss{Target: load.KnownServed, Got: 50, Want: 99}
	peace := &trial{scenario: load.Scenarios[0]}
	if text, err := judge(peace, []load.Miss{slight}); err != nil || !strings.HasPrefix(text, "**missed**: newcomers") {
		t.Errorf("a miss within noise: %q, error %v", text, err)
	}
	if _, err := judge(peace, []load.Miss{grave, slight}); err == nil {
		t.Error("a regression passed")
	}
	peace.truth.Misses = []string{"a false alarm"}
	if text, err := judge(peace, nil); err == nil || text != "**missed**: a false alarm" {
		t.Errorf("a wrong account: %q, error %v", text, err)
	}
	broken := errors.New("no proxy")
	if err := report(io.Discard, []*trial{{scenario: load.Scenarios[0], err: broken}}); !errors.Is(err, broken) {
		t.Errorf("a trial that did not run: error %v", err)
	}
}

func TestTrialsRunSideBySideWithinTheCores(t *testing.T) {
	const cores = 1.4
	var trials []*trial
	var inTurn time.Duration
	for _, s := range load.Scenarios {
		if s.SimulatedOnly {
			continue
		}
		trials = append(trials, &trial{scenario: s, door: testbed.EnvoyServe})
		inTurn += s.Duration()
	}
	if whole := schedule(trials, cores); whole > inTurn/2 {
		t.Errorf("%v side by side, and %v in turn", whole, inTurn)
	}
	taken := map[time.Duration]float64{}
	for _, trial := range trials {
		for i, need := range trial.demand() {
			at := trial.start + time.Duration(i)*time.Second
			if taken[at] += need; taken[at] > max(cores, need) {
				t.Fatalf("%.2f cores at %v", taken[at], at)
			}
		}
	}
}

func TestAHangUpReachesTheServer(t *testing.T) {
	ctx, hangUp := context.WithCancel(t.Context())
	noticed := make(chan struct{})
	server := testbed.StartOrigin(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		hangUp()
		<-r.Context().Done()
		close(noticed)
	}))
	c := &connections{addr: server.Addr}
	if got := c.Do(ctx, &load.Request{Method: http.MethodGet, Target: "/", Sink: io.Discard}); got.Sent.IsZero() || got.Err == nil {
		t.Errorf("got %+v", got)
	}
	<-noticed
}
