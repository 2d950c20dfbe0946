package main

import (
	"bufio"
	"fmt"
	"log"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// release is the commit that the recommended rules are timed against.
const release = "a8ccd8c"

// releasePaths turns the subject's imports into those of the release.
var releasePaths = strings.NewReplacer("/internal/language/", "/internal/", "/internal/requests/", "/internal/")

// output runs a program in a folder, and returns what it printed.
func output(dir, program string, args ...string) string {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Stderr = dir, os.Stderr
	out, err := cmd.Output()
	if err != nil {
		log.Fatalf("%s: %v", cmd, err)
	}
	return strings.TrimSpace(string(out))
}

// buildSubjects builds the subject from the release and from this tree.
func buildSubjects(root, dir string) (programs [2]string) {
	programs = [2]string{filepath.Join(dir, "then"), filepath.Join(dir, "now")}
	subject := filepath.Join(root, "internal", "tests", "bench", "limiters", "subject")
	output(root, "git", "archive", "--prefix=release/", "--output", filepath.Join(dir, "release.tar"), release)
	output(dir, "tar", "-xf", "release.tar")
	source := releasePaths.Replace(string(must(os.ReadFile(filepath.Join(subject, "main.go")))))
	if err := os.WriteFile(filepath.Join(dir, "release", "internal", "main.go"), []byte(source), 0o600); err != nil {
		log.Fatal(err)
	}
	output(filepath.Join(dir, "release"), "go", "build", "-o", programs[0], "./internal")
	output(subject, "go", "build", "-o", programs[1], ".")
	return programs
}

// turns is how often the two trees take turns in a round. A turn is a tenth of a
// second, which is shorter than the slow spells of a shared machine.
const turns = 2

// startSubject returns a function that has a subject time a load once, and one that ends the subject.
func startSubject(program, file, load string) (measure func(cores int) (ns, admitted float64), stop func()) {
	cmd := exec.Command(program, file, load)
	in, out := must(cmd.StdinPipe()), bufio.NewReader(must(cmd.StdoutPipe()))
	if cmd.Stderr = os.Stderr; cmd.Start() != nil {
		log.Fatalf("cannot start %s", cmd)
	}
	return func(cores int) (ns, admitted float64) {
			must(fmt.Fprintln(in, cores))
			must(fmt.Fscanln(out, &ns, &admitted))
			return ns, admitted
		}, func() {
			_ = in.Close()
			_ = cmd.Wait()
		}
}

// recommended times the release's recommended rules in the release and in this tree, by turns.
func recommended() {
	root, dir := output(".", "git", "rev-parse", "--show-toplevel"), must(os.MkdirTemp("", "ccguard-bench"))
	defer os.RemoveAll(dir)
	programs, file := buildSubjects(root, dir), filepath.Join(root, "testdata", "formats", "recommended-"+release+".conf")
	fmt.Printf("| ns per decision | Cores | Admitted | %s | Now | Now ÷ %[1]s |\n|---|--:|--:|--:|--:|--:|\n", release)
	for load := range strings.SplitSeq(output(dir, programs[1]), "\n") {
		var byCores [2]comparison
		for range *rounds {
			compare(programs, file, load, &byCores)
		}
		for i, c := range byCores {
			slices.Sort(c.ratios)
			fmt.Printf("| %s | %d | %.0f%% | %.0f | %.0f | %.2f (%.2f–%.2f) |\n",
				load, i+1, c.admitted, median(c.then), median(c.now), median(c.ratios), c.ratios[len(c.ratios)/4], c.ratios[len(c.ratios)*3/4])
		}
	}
}

type comparison struct {
	then, now, ratios []float64
	admitted          float64
}

// compare adds one round. It starts the subjects anew, since a process keeps to a core, and one core may be slower.
func compare(programs [2]string, file, load string, byCores *[2]comparison) {
	then, stopThen := startSubject(programs[0], file, load)
	defer stopThen()
	now, stopNow := startSubject(programs[1], file, load)
	defer stopNow()
	then(1) // until both have warmed up
	now(1)
	for i := range 2 * turns {
		c := &byCores[i%2]
		a, admittedThen := then(i%2 + 1)
		b, admitted := now(i%2 + 1)
		if math.Abs(admitted-admittedThen) > 1 {
			log.Fatalf("%s: the release admits %.0f%%, and this tree %.0f%%", load, admittedThen, admitted)
		}
		c.then, c.now, c.ratios, c.admitted = append(c.then, a), append(c.now, b), append(c.ratios, b/a), admitted
	}
}
