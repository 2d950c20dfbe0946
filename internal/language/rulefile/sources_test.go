package rulefile

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/ccguard/ccguard/internal/tests/testbed"
)

func TestSourcesChangeWithWhatALoadWouldRead(t *testing.T) {
	dir := t.TempDir()
	write := func(name, text string) string { return testbed.WriteFile(t, filepath.Join(dir, name), text) }
	path := write("[main].conf", "import parts/*.inc\nimport late.inc\n")
	write("parts/a.inc", "policy a {\n}\n")
	for _, step := range []struct {
		what    string
		do      func()
		changes bool
	}{
		{"a file beside them", func() { write("state.db", "x") }, false},
		{"the import that was missing", func() { write("late.inc", "memory 8MiB\n") }, true},
		{"an import", func() { write("parts/a.inc", "policy b {\n}\n") }, true},
		{"a new match of a pattern", func() { write("parts/c.inc", "policy c {\n}\n") }, true},
		{"a match that is gone", func() { _ = os.Remove(filepath.Join(dir, "parts/a.inc")) }, true},
		{"the rule file", func() { write("[main].conf", "policy d {\n}\n") }, true},
		{"what is no longer imported", func() { write("late.inc", "memory 9MiB\n") }, false},
	} {
		_, loaded, _ := LoadSources(path)
		if step.do(); loaded.Equal(loaded.Now()) == step.changes {
			t.Errorf("%s: want a change to be %t", step.what, step.changes)
		}
	}
}
