package main

import (
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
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

// recommended times the release's recommended rules in the release and in this tree, by turns.
func recommended() {
	root, dir := output(".", "git", "rev-parse", "--show-toplevel"), must(os.MkdirTemp("", "ccguard-bench"))
	defer os.RemoveAll(dir)
	programs := buildSubjects(root, dir)
	type row struct {
		load, cores string
		admitted    [2]string
		ns          [2][]float64
	}
	var rows []row
	for range *rounds {
		for tree, program := range programs {
			for i, line := range strings.Split(output(root, program, "testdata/formats/recommended-"+release+".conf"), "\n") {
				fields := strings.SplitN(line, " ", 4)
				if i == len(rows) {
					rows = append(rows, row{cores: fields[2], load: fields[3]})
				}
				rows[i].ns[tree], rows[i].admitted[tree] = append(rows[i].ns[tree], must(strconv.ParseFloat(fields[0], 64))), fields[1]
			}
		}
	}
	fmt.Printf("| ns per decision | Cores | Admitted, %s and now | %[1]s | Now | Now ÷ %[1]s |\n|---|--:|--:|--:|--:|--:|\n", release)
	for _, r := range rows {
		ratios := make([]float64, *rounds)
		for i := range ratios {
			ratios[i] = r.ns[1][i] / r.ns[0][i]
		}
		fmt.Printf("| %s | %s | %s%%, %s%% | %.0f | %.0f | %.2f (%.2f–%.2f) |\n",
			r.load, r.cores, r.admitted[0], r.admitted[1], median(r.ns[0]), median(r.ns[1]), median(ratios), slices.Min(ratios), slices.Max(ratios))
	}
}
