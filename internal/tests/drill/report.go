package main

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/ccguard/ccguard/internal/tests/drill/load"
	"github.com/ccguard/ccguard/internal/tests/testbed"
)

// report prints a Markdown table of the trials that ran. It returns an error if
// one did not, or has regressed.
func report(w io.Writer, rows []*trial) error {
	var failures []error
	var table [][]load.Figure
	for _, t := range rows {
		err := t.err
		if err == nil && t.bare != nil {
			t.result.Bare, err = t.bare.result, t.bare.err
		}
		if err == nil {
			var targets string
			targets, err = judge(t, t.result.Misses())
			table = append(table, slices.Concat(
				[]load.Figure{{Heading: "Scenario", Value: t.scenario.Name}, {Heading: "Proxy", Value: string(t.door)}},
				t.result.Figures(), t.truth.Figures(),
				[]load.Figure{{Heading: "Targets", Value: targets}}))
		}
		if err != nil {
			failures = append(failures, fmt.Errorf("%s, %s: %w", t.scenario.Name, t.door, err))
		}
	}
	printTable(w, table)
	return errors.Join(failures...)
}

// judge describes the misses, and returns an error if one is worse than listed, or is in the guard's account.
func judge(t *trial, misses []load.Miss) (text string, err error) {
	if len(misses)+len(t.truth.Misses) == 0 {
		return "met", nil
	}
	door := load.InProcess
	if t.door == testbed.EnvoyServe {
		door = load.ByReceipt
	}
	var each []string
	for _, miss := range misses {
		if each = append(each, miss.String()); miss.Regressed(t.scenario.Name, door) {
			err = errors.New("a target was missed")
		}
	}
	if each = append(each, t.truth.Misses...); t.truth.Misses != nil {
		err = errors.Join(err, errors.New("the guard's account was wrong"))
	}
	return "**missed**: " + strings.Join(each, "; "), err
}

// printTable leaves out the columns that are empty.
func printTable(w io.Writer, table [][]load.Figure) {
	if len(table) == 0 {
		return
	}
	lines := make([]string, 2+len(table))
	for column, first := range table[0] {
		if !slices.ContainsFunc(table, func(row []load.Figure) bool { return row[column].Value != "" }) {
			continue
		}
		lines[0] += "| " + first.Heading + " "
		lines[1] += "|---"
		for i, row := range table {
			lines[2+i] += "| " + row[column].Value + " "
		}
	}
	fmt.Fprintln(w, strings.Join(lines, "|\n")+"|")
}
