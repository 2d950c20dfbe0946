package main

import (
	"time"

	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/language/rulefile"
)

// lookEvery is the time between two looks at the rule file.
const lookEvery = time.Second

// ruleFile follows the rule file and its imports. Its path is empty if there is none.
type ruleFile struct {
	path string
	// read is what the last load met, and seen what the last look did.
	read, seen rulefile.Sources
}

func (f *ruleFile) load() (cfg *config.Config, err error) {
	if f.path == "" {
		return config.ProtectOnly(), nil
	}
	cfg, f.read, err = rulefile.LoadSources(f.path)
	return cfg, err
}

// changed reports a change once two looks agree on it, so that a file which is being written is left alone.
func (f *ruleFile) changed() bool {
	before := f.seen
	f.seen = f.read.Now()
	return !f.seen.Equal(f.read) && f.seen.Equal(before)
}
