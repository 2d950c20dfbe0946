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
	"sync"
	"time"

	"github.com/ccguard/ccguard/internal/testbed"
)

const (
	// Attacks last this long. One that meets no defence shows its effect sooner.
	guardedLength     = 45 * time.Second
	unprotectedLength = 12 * time.Second
	// sideBySide is how many trials run at once. Four floods fit on two cores.
	sideBySide = 4
)

var doors = []testbed.Kind{testbed.Caddy, testbed.EnvoyServe}

func main() {
	only := flag.String("only", "", "run the scenarios whose name matches this `regexp`")
	seed := flag.Uint64("seed", 1, "seed of the visitors' arrivals and pauses")
	flag.Parse()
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

	var (
		trials sync.WaitGroup
		slots  = make(chan struct{}, sideBySide)
		errs   = make([]error, 2*len(rows))
	)
	for i := range errs {
		r, guarded := rows[i%len(rows)], i < len(rows)
		t, into := trial{r.scenario, r.door, seed, guardedLength, guarded}, &r.guarded
		if !guarded {
			t.length, into = unprotectedLength, &r.unprotected
		}
		slots <- struct{}{}
		fmt.Fprintf(os.Stderr, "[%d/%d] %s\n", i+1, len(errs), t)
		trials.Go(func() {
			defer func() { <-slots }()
			if err := testbed.Run(func(bed testbed.T) { *into = t.run(bed) }); err != nil {
				errs[i] = fmt.Errorf("%s: %w", t, err)
			}
		})
	}
	trials.Wait()
	if err := errors.Join(errs...); err != nil {
		return err
	}
	return report(os.Stdout, rows)
}
