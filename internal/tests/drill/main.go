// Drill attacks a test site on loopback, behind real Caddy and real Envoy, and
// reports how its visitors fare under the recommended rules. docs/drill.md has
// the method.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"regexp"
	"runtime/debug"
	"sync"
	"time"

	"github.com/ccguard/ccguard/internal/tests/testbed"
)

const (
	// Attacks last this long. One that meets no defence shows its effect sooner.
	guardedLength     = 30 * time.Second
	unprotectedLength = 6 * time.Second
	// gcPercent spends memory to leave the proxies more of the machine.
	gcPercent = 400
)

var doors = []testbed.Kind{testbed.Caddy, testbed.EnvoyServe}

func main() {
	only := flag.String("only", "", "run the scenarios whose name matches this `regexp`")
	seed := flag.Uint64("seed", 1, "seed of the visitors' arrivals and pauses")
	flag.Parse()
	debug.SetGCPercent(gcPercent)
	if err := drill(*only, *seed); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func drill(only string, seed uint64) error {
	chosen, err := regexp.Compile("(?i)" + only)
	if err != nil {
		return err
	}
	var rows []*row
	for _, s := range scenarios {
		if chosen.MatchString(s.name) {
			for _, door := range doors {
				rows = append(rows, &row{scenario: s, door: door})
			}
		}
	}
	if len(rows) == 0 {
		return fmt.Errorf("no scenario matches %q", only)
	}

	// Two cores have room to spare for one heavy trial beside one light one.
	lanes := map[bool][]int{}
	for i, r := range rows {
		lanes[r.scenario.heavy] = append(lanes[r.scenario.heavy], i)
	}
	var running sync.WaitGroup
	errs := make([]error, len(rows))
	for _, members := range lanes {
		running.Go(func() {
			for _, i := range members {
				errs[i] = rows[i].measure(seed)
			}
		})
	}
	running.Wait()
	if err := errors.Join(errs...); err != nil {
		return err
	}
	return report(os.Stdout, rows)
}

func (r *row) measure(seed uint64) error {
	for _, t := range []trial{
		{scenario: r.scenario, door: r.door, seed: seed, length: guardedLength, guarded: true},
		{scenario: r.scenario, door: r.door, seed: seed, length: unprotectedLength},
	} {
		into := &r.unprotected
		if t.guarded {
			into = &r.guarded
		}
		fmt.Fprintln(os.Stderr, t)
		if err := testbed.Run(func(bed testbed.T) { *into = t.run(bed) }); err != nil {
			return fmt.Errorf("%s: %w", t, err)
		}
	}
	return nil
}
