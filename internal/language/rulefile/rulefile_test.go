package rulefile

import (
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/caddyserver/caddy/v2"

	"github.com/ccguard/ccguard/internal/language/config"
)

var update = flag.Bool("update", false, "rewrite the golden files")

const goldenDir = "../../../testdata/golden"

func read(t testing.TB, path string) []byte {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return text
}

func write(t *testing.T, path string, text []byte) {
	t.Helper()
	if err := os.WriteFile(path, text, 0o600); err != nil {
		t.Fatal(err)
	}
}

// portable takes the checkout's place out of absolute paths.
func portable(t *testing.T, text string) string {
	t.Helper()
	root, err := filepath.Abs("../../..")
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(strings.ReplaceAll(text, root+"/", "$ROOT/"), goldenDir+"/", "")
}

func toJSON(t *testing.T, name string, text []byte) string {
	t.Helper()
	cfg, err := Parse(name, text)
	if err != nil {
		t.Fatal(err)
	}
	out, err := json.MarshalIndent(cfg, "", "\t")
	if err != nil {
		t.Fatal(err)
	}
	return string(out) + "\n"
}

func samples(t testing.TB) []string {
	t.Helper()
	paths, _ := filepath.Glob(goldenDir + "/*.conf")
	if len(paths) == 0 {
		t.Fatal("no golden rule files")
	}
	return paths
}

func TestRuleFilesGiveTheirGoldenJSON(t *testing.T) {
	for _, path := range samples(t) {
		text, golden := toJSON(t, path, read(t, path)), strings.TrimSuffix(path, ".conf")+".json"
		if *update {
			write(t, golden, []byte(portable(t, text)))
		}
		if got := portable(t, text); got != string(read(t, golden)) {
			t.Errorf("%s differs from %s:\n%s", path, golden, got)
		}
		var back config.Config
		if err := errors.Join(caddy.StrictUnmarshalJSON([]byte(text), &back), back.Validate()); err != nil {
			t.Fatal(err)
		}
		if again, err := json.MarshalIndent(back, "", "\t"); err != nil || string(again)+"\n" != text {
			t.Errorf("%s changes on its way through JSON (%v):\n%s", path, err, again)
		}
	}
}

// errorCases reads errors.txt: rule files, each followed by "=> " and its error, with an empty line between cases.
func errorCases(t testing.TB) (inputs, wants []string) {
	t.Helper()
	for c := range strings.SplitSeq(strings.TrimSuffix(string(read(t, goldenDir+"/errors.txt")), "\n"), "\n\n") {
		input, want, _ := strings.Cut(c, "=> ")
		inputs, wants = append(inputs, input), append(wants, want)
	}
	return inputs, wants
}

func TestMistakesGiveTheirGoldenErrorsAndNoSecret(t *testing.T) {
	inputs, wants := errorCases(t)
	var cases []string
	for i, input := range inputs {
		_, err := Parse(goldenDir+"/rules.conf", []byte(input))
		if err == nil {
			t.Fatalf("accepted:\n%s", input)
		}
		got := portable(t, err.Error())
		if got != wants[i] && !*update || strings.Contains(got, "hunter2") {
			t.Errorf("%s got: %s\nwant: %s", input, got, wants[i])
		}
		cases = append(cases, input+"=> "+got+"\n")
	}
	if *update {
		write(t, goldenDir+"/errors.txt", []byte(strings.Join(cases, "\n")))
	}
}

func TestFilesAsEditorsSaveThemMeanTheSame(t *testing.T) {
	for _, path := range samples(t) {
		clean := string(read(t, path))
		for name, text := range map[string]string{
			"CRLF":                strings.ReplaceAll(clean, "\n", "\r\n"),
			"BOM":                 "\ufeff" + clean,
			"no final newline":    strings.TrimSpace(clean),
			"trailing spaces":     strings.ReplaceAll(strings.ReplaceAll(clean, "\n", " \t\n"), "\\ \t\n", "\\\n"),
			"spaces for tabs":     strings.ReplaceAll(clean, "\t", " \u00a0"),
			"final comment":       clean + "# the end }",
			"Latin-1 in comments": "# caf\xe9\n" + clean,
		} {
			if toJSON(t, path, []byte(text)) != toJSON(t, path, []byte(clean)) {
				t.Errorf("%s with %s means something else", path, name)
			}
		}
	}
}

func TestUnreadableFilesAreRefusedEvenWhenImported(t *testing.T) {
	dir := t.TempDir()
	write(t, dir+"/large", bytes.Repeat([]byte("#"), MaxSize+1))
	write(t, dir+"/utf16", []byte("\xff\xfem\x00e\x00m\x00"))
	write(t, dir+"/cr", []byte("# limits\rmemory 8MiB\r"))
	write(t, dir+"/deep", bytes.Repeat([]byte("not {\n"), 1000))
	for file, want := range map[string]string{"large": "larger than 4MiB", "utf16": "save the file as UTF-8", "deep": "nest at most", "cr": "cr:1: a line ends in CR"} {
		_, direct := Load(filepath.Join(dir, file))
		_, imported := Parse(dir+"/rules.conf", []byte("import "+file))
		for _, err := range []error{direct, imported} {
			if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), file) {
				t.Errorf("%s: got %v, want %q", file, err, want)
			}
		}
	}
}

func FuzzParse(f *testing.F) {
	inputs, _ := errorCases(f)
	for _, path := range samples(f) {
		inputs = append(inputs, string(read(f, path)))
	}
	for _, input := range inputs {
		f.Add([]byte(input))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		if bytes.Contains(bytes.ReplaceAll(text, []byte("\r"), nil), []byte("import")) {
			return // it would read whatever file the fuzzer names
		}
		cfg, err := Parse("fuzz.conf", text)
		if err != nil {
			if !strings.HasPrefix(err.Error(), "fuzz.conf") {
				t.Fatalf("an error without its place: %v", err)
			}
			return
		}
		out, err := json.Marshal(cfg)
		var back config.Config
		if err := errors.Join(err, caddy.StrictUnmarshalJSON(out, &back), back.Validate()); err != nil {
			t.Fatalf("accepted, but not as JSON: %v\n%s", err, out)
		}
	})
}
