package download

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/ccguard/ccguard/internal/node/atomicfile"
	"github.com/ccguard/ccguard/internal/requests/lists"
)

// A stored copy is a line of JSON with its version, then the text as it was
// downloaded. The file's time is when the server last vouched for it.

func copyPath(stateDir string, list *lists.List) string {
	return filepath.Join(stateDir, "lists", list.Key())
}

// restore puts the stored copy of a list in force.
func restore(path string, list *lists.List) (v version, checked time.Time, err error) {
	info, err := os.Stat(path)
	if err != nil {
		return version{}, time.Time{}, err
	}
	stored, err := os.ReadFile(path)
	if err != nil {
		return version{}, time.Time{}, err
	}
	head, text, _ := bytes.Cut(stored, []byte("\n"))
	if err = json.Unmarshal(head, &v); err == nil {
		err = list.Accept(text)
	}
	if err != nil {
		return version{}, time.Time{}, withoutQuotations(err)
	}
	return v, info.ModTime(), nil
}

// store replaces the copy whole or not at all.
func store(path string, v version, text []byte) error {
	head, err := json.Marshal(v)
	if err != nil {
		return err
	}
	return atomicfile.Write(path, slices.Concat(head, []byte("\n"), text))
}
