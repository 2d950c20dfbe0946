// Strict runs `go test` with the given arguments, and counts a skipped test as a
// failure. It prints a line for each package, and the output of the tests that
// did not pass.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"strings"
)

func main() {
	log.SetFlags(0)
	// `make lint` has run vet, and another choice of checks would analyse every dependency again.
	cmd := exec.Command("go", append([]string{"test", "-json", "-vet=off", "-count=1"}, os.Args[1:]...)...)
	cmd.Stderr = os.Stderr
	events, err := cmd.StdoutPipe()
	if err != nil {
		log.Fatal(err)
	}
	if err := cmd.Start(); err != nil {
		log.Fatal(err)
	}
	if err := errors.Join(report(events, os.Stdout), cmd.Wait()); err != nil {
		log.Fatal(err)
	}
}

type event struct{ Action, Package, Test, Output string }

// report turns the events of `go test -json` into text, and returns an error if
// a test was skipped.
func report(events io.Reader, out io.Writer) error {
	held := map[string]map[string]string{} // output by package and unfinished test
	var skipped []string
	for decoder := json.NewDecoder(events); decoder.More(); {
		var e event
		if err := decoder.Decode(&e); err != nil {
			return err
		}
		tests := held[e.Package]
		switch {
		case e.Action == "start":
			held[e.Package] = map[string]string{}
		case e.Test == "" && e.Action == "fail":
			// A crash or a timeout leaves its message with a test that never ends.
			for _, text := range tests {
				fmt.Fprint(out, text)
			}
		case e.Test == "":
			if e.Output != "PASS\n" && !strings.Contains(e.Output, "[no test files]") {
				fmt.Fprint(out, e.Output)
			}
		case e.Action == "output":
			tests[e.Test] += e.Output
		case e.Action == "skip":
			skipped = append(skipped, e.Test)
			fallthrough
		case e.Action == "fail":
			fmt.Fprint(out, tests[e.Test])
			fallthrough
		case e.Action == "pass":
			delete(tests, e.Test)
		}
	}
	if len(skipped) > 0 {
		return fmt.Errorf("FAIL: skipped %s", strings.Join(skipped, ", "))
	}
	return nil
}
