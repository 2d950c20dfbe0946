package rulefile

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/ccguard/ccguard/internal/language/config"
)

// Sources has the rule file's path and the patterns of its imports, each with the regular files that it led to.
type Sources map[string][]fs.FileInfo

// LoadSources is Load, and tells what it read, even if that fails.
func LoadSources(path string) (*config.Config, Sources, error) {
	x := &expander{sources: Sources{}}
	x.sources.note(path)
	text, err := Read(path)
	if err != nil {
		return nil, x.sources, err
	}
	cfg, err := x.parse(path, text)
	return cfg, x.sources, err
}

// note is called before the files are read, so that no later change is missed. s may be nil.
func (s Sources) note(pattern string) {
	if _, noted := s[pattern]; s == nil || noted {
		return
	}
	paths := []string{pattern}
	if _, err := os.Lstat(pattern); err != nil {
		paths, _ = filepath.Glob(pattern) // a malformed pattern leads to no file
	}
	s[pattern] = nil
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
			s[pattern] = append(s[pattern], info)
		}
	}
}

// Now looks at the same paths and patterns again.
func (s Sources) Now() Sources {
	now := Sources{}
	for pattern := range s {
		now.note(pattern)
	}
	return now
}

// Equal reports whether both have the same versions of the same files.
func (s Sources) Equal(other Sources) bool {
	return maps.EqualFunc(s, other, func(a, b []fs.FileInfo) bool {
		return slices.EqualFunc(a, b, func(a, b fs.FileInfo) bool {
			return os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime())
		})
	})
}
