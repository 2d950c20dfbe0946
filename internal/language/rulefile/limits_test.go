//go:build unix

package rulefile

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
)

// chain returns files 0 to n, in each of which NEXT names the next. The last is empty.
func chain(n int, first, each string) map[string]string {
	files := map[string]string{"rules": first, fmt.Sprint(n): ""}
	for i := range n {
		files[fmt.Sprint(i)] = strings.ReplaceAll(each, "NEXT", fmt.Sprint(i+1))
	}
	return files
}

func saved(t *testing.T, files map[string]string) (ruleFile string) {
	dir := t.TempDir()
	for name, text := range files {
		write(t, filepath.Join(dir, name), []byte(text))
	}
	return filepath.Join(dir, "rules")
}

// All the bytes allocated, freed or not, cap the memory and stand for the work.
func TestHugeInputIsRefusedCheaply(t *testing.T) {
	const mostAllocated = 200 << 20
	t.Setenv("CCGUARD_LONG", strings.Repeat("x", 100_000))
	one := func(text string) map[string]string { return map[string]string{"rules": text} }
	skip := func(matcher string) string { return "skip {\n" + matcher + "\n}\n" }
	policy := func(lines string) map[string]string { return one("policy p {\n" + lines + "}\n") }
	for name, c := range map[string]struct {
		files map[string]string
		want  string
	}{
		"imports that double":        {chain(25, "import 0", "import NEXT\nimport NEXT"), "may import 10000 times"},
		"imports named by arguments": {chain(25, "import 0 import", "{args[0]} NEXT import\n{args[0]} NEXT import"), "may import 10000 times"},
		"a long chain of imports":    {chain(40, "import 0", "import NEXT"), "32 files deep"},
		"an argument that grows":     {chain(25, "import 0 x", "import NEXT "+strings.Repeat("{args[0]}", 99)), "32MiB"},
		"arguments that multiply":    {chain(25, "import 0 x", "import NEXT"+strings.Repeat(" {args[:]}", 99)), "500000 words"},
		"a long variable":            {one(strings.Repeat("{$CCGUARD_LONG}", 100_000)), "more than 4MiB"},
		"nested braces":              {one(strings.Repeat("a {\n", 1<<20)), "500000 words"},
		"braces on one line":         {one(strings.Repeat("{ ", 2<<20)), "500000 words"},
		"quotes with no spaces":      {one(strings.Repeat(`""`, 2<<20)), "500000 words"},
		"a long word":                {one(strings.Repeat("x", 4<<20)), "unknown line"},
		"one huge regexp":            {policy(skip("path_regexp " + strings.Repeat(".{1000}", 24_000))), "too large"},
		"many large regexps":         {policy(strings.Repeat(skip("path_regexp .{1000}"), 24_000)), "regexps are too large"},
		"Unicode classes":            {policy(skip("header_regexp A " + strings.Repeat(`\pL`, 30_000))), "too large"},
		"folded ranges":              {policy(skip("path_regexp (?i)" + strings.Repeat(`[B-\x{1E942}]`, 5000))), "too large"},
		"a block that multiplies": {
			map[string]string{"rules": "import a {\nx" + strings.Repeat(" y", 1000) + "\n}", "a": strings.Repeat("{block}\n", 10_000)}, "500000 words",
		},
	} {
		path := saved(t, c.files)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := Load(path)
		runtime.ReadMemStats(&after)
		if allocated := after.TotalAlloc - before.TotalAlloc; allocated > mostAllocated {
			t.Errorf("%s allocated %d MiB", name, allocated>>20)
		}
		if err == nil || !strings.Contains(err.Error(), c.want) || !strings.HasPrefix(err.Error(), filepath.Dir(path)) || len(err.Error()) > 500 {
			t.Errorf("%s: got %.500v, want %q and its place", name, err, c.want)
		}
	}
}

func TestAPipeIsReadButNotWaitedFor(t *testing.T) {
	path := saved(t, map[string]string{"rules": "import fifo"})
	fifo := filepath.Join(filepath.Dir(path), "fifo")
	if err := syscall.Mkfifo(fifo, 0o600); err != nil {
		t.Fatal(err)
	}
	for _, file := range []string{fifo, path} {
		if _, err := Load(file); err == nil || !strings.Contains(err.Error(), "fifo: nothing writes") {
			t.Errorf("%s: %v", file, err)
		}
	}
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	go func() {
		_, _ = w.WriteString("memory 8MiB")
		w.Close()
	}()
	if cfg, err := Load(fmt.Sprint("/dev/fd/", r.Fd())); err != nil || cfg.Memory != 8<<20 {
		t.Errorf("got %+v, %v", cfg, err)
	}
}

func TestImportsAndVariablesMeanWhatTheyDoToCaddy(t *testing.T) {
	t.Setenv("CCGUARD_WORDS", "a b\nc")
	t.Setenv("CCGUARD_EMPTY", "")
	files := map[string]string{
		"args":   "one {args[0]} x{args[1]}y {args.0} {args[9]} \\{3\\} {other}\nsome {args[1:]} {args[:1]} {args[:]} {args[2:2]}\n{args[0]} {\nin\n}",
		"outer":  "import args {args[1]} \"{args[0]} z\"\nafter {$CCGUARD_WORDS}",
		"blocks": "rule {\n{block}\n}\nlast",
		"keyed":  "{blocks.a}\n{blocks.b}\n{blocks.none}\nlast",
		"1.inc":  "first", "2.inc": "\ufeffsecond\r\n", ".3.inc": "hidden", "4.inc": "",
	}
	for _, rules := range []string{
		"import args a b", "p {\nimport outer a b\nimport outer c d\n}", "import *.inc", "import ?3.inc", "x\nimport none*",
		"x {$CCGUARD_WORDS} {$CCGUARD_EMPTY:no} {$CCGUARD_UNSET:a:b} {$CCGUARD_UNSET} {$} {args[0]} \\{x",
		"import blocks {\nk v\nm {\nn\n}\n}", "import blocks", "import blocks {\nimport 1.inc\n}", "import keyed {\na x y\nb {\nz\n}\n}",
	} {
		files["rules"] = rules
		path := saved(t, files)
		blocks, err := caddyfile.Parse(path, []byte("{ "+rules+"\n\n}"))
		if err != nil {
			t.Fatal(rules, err)
		}
		want, err := readLines(slices.Concat(blocks[0].Segments...))
		got, ourErr := new(expander).file(path, []byte(rules), &frame{file: path})
		if err != nil || ourErr != nil || fmt.Sprint(got) != fmt.Sprint(want) {
			t.Errorf("%q: %v, %v\n got %v\nwant %v", rules, err, ourErr, got, want)
		}
	}
}
