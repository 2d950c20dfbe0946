//go:build !race

package sim

import (
	"flag"
	"fmt"
	"slices"
	"testing"

	"github.com/ccguard/ccguard/internal/tests/drill/load"
)

var (
	seed     = flag.Uint64("seed", 1, "seed of the users, the bots and the origin's noise")
	timeline = flag.Bool("timeline", false, "with -v, print each second of each scenario")
)

// eachScenario plays every scenario behind a guard, as a subtest.
func eachScenario(t *testing.T, guard Guard, check func(*testing.T, *load.Result)) {
	for _, s := range load.Scenarios {
		t.Run(s.Name, func(t *testing.T) {
			t.Parallel()
			result := Run(t, s, *seed, guard)
			fmt.Fprintln(t.Output(), result)
			if *timeline {
				fmt.Fprint(t.Output(), result.Timeline())
			}
			check(t, result)
		})
	}
}

// meetsTargets is the check for a real guard.
func meetsTargets(t *testing.T, r *load.Result) {
	for _, miss := range r.Misses() {
		if miss.Known {
			t.Log("known limit:", miss)
		} else {
			t.Error("missed:", miss)
		}
	}
}

func TestWithNoGuardOverloadDoesHarmAndPeaceNone(t *testing.T) {
	eachScenario(t, Bare, func(t *testing.T, r *load.Result) {
		missed := func(target load.Target) bool {
			return slices.ContainsFunc(r.Misses(), func(m load.Miss) bool { return m.Target == target })
		}
		switch known := r.Known(); {
		case !r.Scenario.Overloads():
			meetsTargets(t, r)
			if r.Scenario.Peaceful() && known.Good < known.Total {
				t.Errorf("in peace, known clients got %v", known)
			}
		case !missed(load.KnownServed):
			t.Errorf("no harm was done: known clients got %v", known)
		case missed(load.LoadSent):
			t.Error("the load was not sent")
		}
	})
}
