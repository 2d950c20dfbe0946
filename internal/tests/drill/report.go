package main

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/ccguard/ccguard/internal/tests/testbed"
)

// The targets.
const (
	leastComplete = 0.99
	longestRelief = 3 * time.Second
	// A machine that sends less than this share of the planned load proves nothing.
	leastOffered = 0.9
)

type row struct {
	scenario             scenario
	door                 testbed.Kind
	guarded, unprotected result
}

func (r result) share() float64 { return float64(r.complete) / float64(max(1, r.loads)) }

// misses returns the targets that the row misses.
func (r *row) misses() []string {
	attacked := r.scenario.attack != nil
	var missed []string
	for _, target := range []struct {
		missed bool
		text   string
	}{
		{r.guarded.share() < leastComplete, "too few pages loaded"},
		{r.guarded.visitorsBanned > 0, "a visitor was banned"},
		{attacked && r.guarded.overloadedFor > longestRelief, "the origin was overloaded too long"},
		{!attacked && r.guarded.refusals > 0, "a visitor was refused"},
		{attacked && r.unprotected.share() >= leastComplete, "the attack does no harm unprotected"},
		{r.guarded.offered < leastOffered*r.guarded.planned, "too little load was sent"},
	} {
		if target.missed && !r.scenario.noTarget {
			missed = append(missed, target.text)
		}
	}
	return missed
}

// report prints a Markdown table, and returns an error if a target was missed.
func report(w io.Writer, rows []*row) error {
	fmt.Fprintln(w, "| Scenario | Proxy | Load sent | Pages loaded, unprotected | Pages loaded | Median page | Visitors' 429s | Banned: visitors, bots | Origin overloaded for | Target |")
	fmt.Fprintln(w, "|---|---|--:|--:|--:|--:|--:|--:|--:|---|")
	var failure error
	for _, r := range rows {
		g, target := r.guarded, "met"
		if missed := r.misses(); len(missed) > 0 {
			target, failure = "**missed**: "+strings.Join(missed, "; "), errors.New("a target was missed")
		} else if r.scenario.noTarget {
			target = "none"
		}
		overloaded := "-"
		if r.scenario.attack != nil {
			overloaded = fmt.Sprintf("%.1f s", g.overloadedFor.Seconds())
		}
		fmt.Fprintf(w, "| %s | %s | %.1f× | %.0f%% | %.1f%% of %d | %.2f s | %d | %d, %d | %s | %s |\n",
			r.scenario.name, r.door, g.offered, 100*r.unprotected.share(), 100*g.share(), g.loads,
			g.median.Seconds(), g.refusals, g.visitorsBanned, g.botsBanned, overloaded, target)
	}
	return failure
}
