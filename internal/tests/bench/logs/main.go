// Command logs measures `ccguard replay` beside GoAccess on one combined log,
// and then on ten times the lines.
package main

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/ccguard/ccguard/internal/tests/testbed"
)

const rules = `policy default {
	rule spike {
		sliding_window 200/2s
	}
	rule sustained {
		token_bucket 600/1m
	}
	rule login {
		match {
			method POST
			path /login*
		}
		sliding_log 5/1m
		ban 10m
	}
}
`

// cost is what one run took.
type cost struct {
	wall, cpu time.Duration
	peakKiB   int64
}

type bench struct {
	t     testbed.T
	lines int
	dir   string
}

func main() {
	lines := flag.Int("lines", 1_000_000, "lines in the shorter log")
	rounds := flag.Int("rounds", 2, "runs of each program on it, of which the fastest counts")
	flag.Parse()
	if err := testbed.Run(func(t testbed.T) { bench{t, *lines, t.TempDir()}.run(max(*rounds, 1)) }); err != nil {
		log.Fatal(err)
	}
}

func (b bench) run(rounds int) {
	testbed.WriteFile(b.t, filepath.Join(b.dir, "ccguard.conf"), rules)
	file, err := os.Create(filepath.Join(b.dir, "access.log"))
	b.must(err)
	b.must(cmp.Or(writeLog(file, b.lines), file.Close()))

	var ours, theirs []cost
	for range rounds {
		ours, theirs = append(ours, b.replay(b.lines, "access.log", nil)), append(theirs, b.goaccess())
	}
	short, long := b.piped(b.lines), b.piped(10*b.lines)

	fmt.Println("| Run | Lines | Time | CPU time | Peak RSS |\n|---|---|---|---|---|")
	row("`ccguard replay`", b.lines, fastest(ours))
	row("GoAccess", b.lines, fastest(theirs))
	ratio("replay ÷ GoAccess", fastest(ours), fastest(theirs))
	row("`ccguard replay`, piped", b.lines, short)
	row("`ccguard replay`, piped", 10*b.lines, long)
	ratio("ten times the lines ÷ one", long, short)
}

// piped shares the machine with the generator, so its CPU time says more than its time.
func (b bench) piped(lines int) cost {
	r, w := io.Pipe()
	defer r.Close()
	go func() { w.CloseWithError(writeLog(w, lines)) }()
	return b.replay(lines, "-", r)
}

func (b bench) replay(lines int, path string, stdin io.Reader) cost {
	c, out := b.measure(stdin, "ccguard", "replay", "--config", "ccguard.conf", "--json", path)
	var report struct {
		Log     struct{ Requests int }
		Refused int
	}
	b.must(json.Unmarshal(out, &report))
	if report.Log.Requests != lines || report.Refused == 0 {
		b.t.Fatalf("replay read %d of %d lines and refused %d", report.Log.Requests, lines, report.Refused)
	}
	return c
}

func (b bench) goaccess() cost {
	c, out := b.measure(nil, "goaccess", "access.log", "--no-global-config", "--log-format=COMBINED", "--no-progress", "--output=json")
	var report struct {
		General struct {
			Valid int `json:"valid_requests"`
		}
	}
	b.must(json.Unmarshal(out, &report))
	if report.General.Valid != b.lines {
		b.t.Fatalf("GoAccess read %d of %d lines", report.General.Valid, b.lines)
	}
	return c
}

func (b bench) measure(stdin io.Reader, program string, args ...string) (cost, []byte) {
	cmd := exec.Command(testbed.Program(b.t, program), args...)
	cmd.Dir, cmd.Stdin, cmd.Stderr = b.dir, stdin, os.Stderr
	began := time.Now()
	out, err := cmd.Output()
	b.must(err)
	state := cmd.ProcessState
	return cost{time.Since(began), state.UserTime() + state.SystemTime(), state.SysUsage().(*syscall.Rusage).Maxrss}, out
}

func (b bench) must(err error) {
	if err != nil {
		b.t.Fatalf("%v", err)
	}
}

func fastest(costs []cost) cost {
	return slices.MinFunc(costs, func(a, b cost) int { return cmp.Compare(a.wall, b.wall) })
}

func row(name string, lines int, c cost) {
	fmt.Printf("| %s | %d | %.2f s | %.2f s | %d MiB |\n", name, lines, c.wall.Seconds(), c.cpu.Seconds(), c.peakKiB>>10)
}

func ratio(name string, a, b cost) {
	fmt.Printf("| **%s** | | %.2f | %.2f | %.2f |\n", name,
		a.wall.Seconds()/b.wall.Seconds(), a.cpu.Seconds()/b.cpu.Seconds(), float64(a.peakKiB)/float64(b.peakKiB))
}
