// Apps attacks real applications on loopback, bare and behind ccguard, and
// reports how their users fare. It needs Linux and two cores, and what its
// install script provides. docs/drill.md has the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/ccguard/ccguard/internal/tests/testbed"
)

// settings are the same for every trial.
type settings struct {
	seed          uint64
	peace, length time.Duration
	verbose       bool
}

// at shortens the control, which has nothing to learn and only gets worse.
func (s settings) at(d door) settings {
	if !d.guarded() {
		s.peace, s.length = min(s.peace, 3*time.Second), min(s.length, 2*settling)
	}
	return s
}

func main() {
	var s settings
	attackPattern := flag.String("attack", "", "run the attacks whose name matches this `regexp`")
	doorNames := flag.String("door", strings.Join(allDoorNames(), ","), "run through these `doors`")
	flag.Uint64Var(&s.seed, "seed", 1, "seed of the users and the bots")
	flag.DurationVar(&s.peace, "peace", 30*time.Second, "length of the peace before each attack")
	flag.DurationVar(&s.length, "length", time.Minute, "length of each attack")
	flag.BoolVar(&s.verbose, "v", false, "print the measured costs, and each second of each trial")
	flag.Parse()

	trials, err := chooseTrials(*attackPattern, *doorNames, s)
	if err == nil {
		err = drill(trials)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func allDoorNames() (names []string) {
	for _, d := range doors {
		names = append(names, d.name)
	}
	return names
}

func chooseTrials(attackPattern, doorNames string, s settings) (trials []*trial, err error) {
	if s.peace < time.Second || s.length < time.Second {
		return nil, errors.New("-peace and -length must be 1s or more")
	}
	chosen, err := regexp.Compile("(?i)" + attackPattern)
	if err != nil {
		return nil, fmt.Errorf("-attack: %w", err)
	}
	var names []string
	for _, a := range attacks {
		names = append(names, a.name)
		for name := range strings.SplitSeq(doorNames, ",") {
			d := slices.Index(allDoorNames(), strings.TrimSpace(name))
			if d < 0 {
				return nil, fmt.Errorf("-door: %q is none of %q", name, allDoorNames())
			}
			if chosen.MatchString(a.name) {
				trials = append(trials, &trial{settings: s.at(doors[d]), attack: a, door: doors[d]})
			}
		}
	}
	if trials == nil {
		return nil, fmt.Errorf("-attack: %q matches none of %q", attackPattern, names)
	}
	return trials, nil
}

// drill prints each row as soon as it has it, and goes on after a trial that fails.
func drill(trials []*trial) error {
	core, err := pin()
	if err != nil {
		return err
	}
	// An application's workers end only by the cleanup of its trial.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	fmt.Println(tableHead)
	measured := costs{}
	var failures []error
	for _, t := range trials {
		err := testbed.Run(func(bed testbed.T) { t.run(ctx, host{bed, core}, measured) })
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err == nil {
			if t.verbose {
				t.timeline(os.Stderr)
			}
			fmt.Println(t.row())
			if verdict, ok := t.verdict(); !ok {
				err = errors.New(strings.Trim(verdict, "*"))
			}
		}
		if err != nil {
			failures = append(failures, fmt.Errorf("%s, door %s: %w", t.attack.name, t.door.name, err))
		}
	}
	return errors.Join(failures...)
}
