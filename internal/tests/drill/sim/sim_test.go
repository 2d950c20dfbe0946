//go:build !race

package sim

import (
	"flag"
	"fmt"
	"runtime/debug"
	"slices"
	"testing"
	"time"

	"github.com/ccguard/ccguard/internal/tests/drill/load"
)

var (
	seed     = flag.Uint64("seed", 1, "the first seed of the users, the bots and the origin's noise")
	seeds    = flag.Uint64("seeds", 2, "how many seeds each scenario is played with")
	long     = flag.Bool("long", false, "play every scenario at every door, however long")
	timeline = flag.Bool("timeline", false, "with -v, print each second of each play")
)

// Without -long, only the door InProcess has scenarios of over briefly, and none has one of over atLength.
const briefly, atLength = 10 * time.Minute, 50 * time.Minute

func TestMain(m *testing.M) {
	debug.SetGCPercent(400) // which saves a fifth of the time
	m.Run()
}

func scenarios(longest time.Duration) []*load.Scenario {
	return slices.DeleteFunc(slices.Clone(load.Scenarios), func(s *load.Scenario) bool { return s.Duration() > longest && !*long })
}

func TestWithNoGuardOverloadDoesHarmAndPeaceNone(t *testing.T) {
	for _, s := range scenarios(briefly) {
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
