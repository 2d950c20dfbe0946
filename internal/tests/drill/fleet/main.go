//go:build linux

// Fleet drills several replicas of ccguard, and several origins, behind real Envoy
// on loopback. It prints a Markdown table, and fails if a target is missed.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"regexp"
	"strings"

	"github.com/ccguard/ccguard/internal/tests/drill/load"
	"github.com/ccguard/ccguard/internal/tests/gateway"
	"github.com/ccguard/ccguard/internal/tests/testbed"
)

var (
	only        = flag.String("only", "", "run the rows whose name matches this `regexp`")
	seed        = flag.Uint64("seed", 1, "seed of the users, the bots and the origins' noise")
	timeline    = flag.Bool("timeline", false, "print each second of each row")
	withGateway = flag.Bool("gateway", false, "run the row of Envoy Gateway alone, which `make test-gateway` builds")
)

// An outcome is what came of a row.
type outcome struct {
	// result is that of the origin which was attacked.
	result *load.Result
	also   string
	misses []load.Miss
}

type row struct {
	name string
	run  func(testbed.T) outcome
}

func main() {
	flag.Parse()
	log.SetFlags(0)
	if err := drill(); err != nil {
		log.Fatal(err)
	}
}

func drill() error {
	chosen, err := regexp.Compile("(?i)" + *only)
	if err != nil {
		return fmt.Errorf("-only: %w", err)
	}
	var rows []row
	for _, kind := range []testbed.Kind{testbed.ExtProcServe, testbed.EnvoyServe} {
		door := map[testbed.Kind]string{testbed.ExtProcServe: ", ext_proc", testbed.EnvoyServe: ", ext_authz"}[kind]
		rows = append(rows,
			row{"two Envoys, three replicas" + door, func(t testbed.T) outcome { return balanced(t, kind) }},
			row{"every replica replaced" + door, func(t testbed.T) outcome { return replaced(t, kind) }},
			row{"twenty origins" + door, func(t testbed.T) outcome { return manyOrigins(t, kind) }})
	}
	if *withGateway {
		if err := gateway.Isolate(); err != nil {
			return err
		}
		rows = []row{{"Envoy Gateway, three replicas", throughGateway}}
	}
	fmt.Println("| Case | Known | New | Page | Also | Targets |\n|---|---|---|---|---|---|")
	var failures []error
	for _, r := range rows {
		if chosen.MatchString(r.name) {
			if err := r.play(); err != nil {
				failures = append(failures, fmt.Errorf("%s: %w", r.name, err))
			}
		}
	}
	return errors.Join(failures...)
}

func (r row) play() error {
	var o outcome
	if err := testbed.Run(func(t testbed.T) { o = r.run(t) }); err != nil {
		return err
	}
	if *timeline {
		log.Print(o.result.Timeline())
	}
	figures := map[string]string{}
	for _, f := range o.result.Figures() {
		figures[f.Heading] = f.Value
	}
	var missed []string
	for _, miss := range o.misses {
		missed = append(missed, miss.String())
	}
	targets, err := "met", error(nil)
	if missed != nil {
		targets, err = "**missed**: "+strings.Join(missed, "; "), errors.New("a target was missed")
	}
	fmt.Printf("| %s | %s | %s | %s | %s | %s |\n", r.name, figures["Known"], figures["New"], figures["Page"], o.also, targets)
	return err
}
