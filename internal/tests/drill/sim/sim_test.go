//go:build !race

package sim

import (
	"flag"
	"fmt"
	"testing"

	"github.com/ccguard/ccguard/internal/tests/drill/load"
)

var (
	seed     = flag.Uint64("seed", 1, "the first seed of the users, the bots and the origin's noise")
	seeds    = flag.Uint64("seeds", 2, "how many seeds each scenario is played with")
	long     = flag.Bool("long", false, "include the scenarios of several hours")
	timeline = flag.Bool("timeline", false, "with -v, print each second of each play")
)

func scenarios(yield func(*load.Scenario) bool) {
	for _, s := range load.Scenarios {
		if (*long || !s.Long || !s.SimulatedOnly) && !yield(s) {
			return
		}
	}
}

func TestWithNoGuardOverloadDoesHarmAndPeaceNone(t *testing.T) {
	for s := range scenarios {
		if !s.Overloads() && !s.Peaceful() {
			continue
		}
		t.Run(s.Name, func(t *testing.T) {
			t.Parallel()
			r := play(t, s, *seed, Bare)
			fmt.Fprintln(t.Output(), r)
			switch known := r.Known(); {
			case s.Peaceful() && known.Good < known.Total:
				t.Errorf("in peace, known clients got %v", known)
			case s.Overloads() && known.Percent() >= 99:
				t.Errorf("no harm was done: known clients got %v", known)
			}
		})
	}
}
