// Command fleet measures limits that are shared through Redis, and prints
// Markdown tables. Arguments name the tables; the default is all.
package main

import (
	"flag"
	"fmt"
	"log"
	"slices"
	"strings"

	"github.com/ccguard/ccguard/internal/tests/testbed"
)

var rounds = flag.Int("rounds", 5, "timed rounds for each median")

var algorithms = []string{"sliding_window", "sliding_log", "token_bucket"}

func main() {
	flag.Parse()
	for _, table := range []struct {
		name string
		run  func(testbed.T)
	}{
		{"strict", strictSpeed}, {"clients", clientSpeed}, {"async", asyncCost},
		{"overshoot", overshoot}, {"flood", flood}, {"news", news}, {"bytes", bytesPerKey},
	} {
		if flag.NArg() == 0 || slices.Contains(flag.Args(), table.name) {
			fmt.Printf("\n### %s\n\n", table.name)
			if err := testbed.Run(table.run); err != nil {
				log.Fatal(err)
			}
		}
	}
}

func header(columns ...string) {
	row(columns...)
	fmt.Println(strings.Repeat("|---", len(columns)) + "|")
}

func row(cells ...string) { fmt.Println("| " + strings.Join(cells, " | ") + " |") }

func must(t testbed.T, err error) {
	if err != nil {
		t.Fatalf("%v", err)
	}
}
