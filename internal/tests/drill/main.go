// Drill loads test sites on loopback, behind real Caddy, Envoy, nginx and Traefik,
// and reports how their users fare. docs/drill.md has the method.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ccguard/ccguard/internal/tests/drill/load"
	"github.com/ccguard/ccguard/internal/tests/testbed"
)

const (
	// gcPercent spends memory to leave the proxies more of the machine.
	gcPercent = 400
	// usableShare of the cores can be planned for before the proxies wait for them.
	usableShare = 0.75
	// noRules leaves a proxy unprotected.
	noRules = "policy default {\n\tallow 0.0.0.0/0 ::/0\n}\n"
)

var doors = []testbed.Kind{testbed.Caddy, testbed.EnvoyServe, testbed.ExtProcServe, testbed.NginxHop, testbed.TraefikHop}

var (
	ruleFile = flag.String("rules", "testdata/examples/recommended.conf", "the rule `file`, or \"bare\" for no rules")
	only     = flag.String("only", "", "run the scenarios whose name matches this `regexp`")
	door     = flag.String("door", "", "run through these `proxies` alone, with commas: caddy, envoy (with ext_authz), ext_proc, nginx or traefik")
	seed     = flag.Uint64("seed", 1, "seed of the users, the bots and the origin's noise")
	long     = flag.Bool("long", false, "include the scenarios of ten minutes and more")
	crawled  = flag.Bool("crawler", false, "add a search engine, which a DNS server on loopback vouches for, to each attack and crowd")
	timeline = flag.Bool("timeline", false, "print each second of each scenario")
	cores    = flag.Float64("cores", usableShare*float64(runtime.GOMAXPROCS(0)), "run scenarios side by side until they take about this many cores")
)

func main() {
	flag.Parse()
	debug.SetGCPercent(gcPercent)
	if err := drill(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func drill() error {
	rows, err := chooseRows()
	if err != nil {
		return err
	}
	all := slices.Clone(rows)
	for _, row := range rows {
		if row.bare != nil && !slices.Contains(all, row.bare) {
			all = append(all, row.bare)
		}
	}
	fmt.Fprintf(os.Stderr, "%d runs, in about %v\n", len(all), schedule(all, *cores))
	var running sync.WaitGroup
	for _, t := range all {
		running.Go(func() {
			time.Sleep(t.start)
			t.run(*seed)
			fmt.Fprintln(os.Stderr, t)
			if *timeline && t.err == nil {
				fmt.Fprint(os.Stderr, t.result.Timeline())
			}
		})
	}
	running.Wait()
	return report(os.Stdout, rows)
}

// chooseRows returns a trial for each row of the table.
func chooseRows() ([]*trial, error) {
	chosen, err := regexp.Compile("(?i)" + *only)
	if err != nil {
		return nil, fmt.Errorf("-only: %w", err)
	}
	rules := noRules
	if *ruleFile != "bare" {
		text, err := os.ReadFile(*ruleFile)
		if err != nil {
			return nil, fmt.Errorf("-rules: %w", err)
		}
		rules = load.Rules(string(text))
	}
	var rows []*trial
	for i, s := range load.Scenarios {
		if !chosen.MatchString(s.Name) || s.Long && !*long || s.SimulatedOnly {
			continue
		}
		rules := rules
		if s.Recipe != "" && *ruleFile == flag.Lookup("rules").DefValue {
			rules = ""
		}
		var bare *trial
		if !s.Overloads() {
			bare = &trial{scenario: s, door: noProxy}
		} else if *crawled {
			s = s.Crawled()
		}
		for _, kind := range doors {
			named := slices.ContainsFunc(strings.Split(*door, ","), func(name string) bool { return strings.HasPrefix(string(kind), name) })
			if named && (*door != "" || kind != resting(i)) {
				rows = append(rows, &trial{scenario: s, door: kind, rules: rules, bare: bare})
			}
		}
	}
	if len(rows) == 0 {
		return nil, errors.New("-only, -door and -long leave nothing to run")
	}
	return rows, nil
}

// resting returns the proxy that a scenario leaves out, unless -door names it. The hop is the same
// behind both, so they take turns, and the next seed swaps them.
func resting(scenario int) testbed.Kind {
	return []testbed.Kind{testbed.NginxHop, testbed.TraefikHop}[(uint64(scenario)+*seed)%2]
}
