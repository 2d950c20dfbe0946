// Package rules runs a ccguard rule file inside a Go program, and gives a
// [core.Guard] for each of its policies.
//
// The file's global lines work as they do in Caddy. Bans are saved in state_dir,
// counts are shared through redis, and list files are reread when they change.
// An admin line serves the API, the dashboard and the metrics, and ext_authz and
// forward_auth answer proxies. None has a default: without state_dir nothing
// is saved, and without a line nothing listens.
//
// The package is apart from core because it links Caddy's lexer, gRPC and a Redis client.
package rules

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"go.uber.org/zap"

	"github.com/ccguard/ccguard/core"
	"github.com/ccguard/ccguard/internal/doors"
	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/language/rulefile"
	"github.com/ccguard/ccguard/internal/node"
)

// File is a rule file that is in force. It is safe for concurrent use.
type File struct {
	path string
	node *node.Node

	mu       sync.Mutex
	config   *config.Config
	revision *node.Revision
	inUse    []string // the names that Guard was called with
}

// Open puts the rule file at path in force, or returns an error that names the
// line at fault. The File must be closed. log may be nil.
func Open(path string, log *zap.Logger) (*File, error) {
	f := &File{path: path, node: node.New(node.Options{Logger: log, Servers: doors.Servers})}
	if err := f.Reload(); err != nil {
		return nil, err
	}
	return f, nil
}

// Guard returns the guard of a policy, which follows the file through reloads. An
// empty name stands for the policy called "default", or else the only one.
func (f *File) Guard(policy string) (*core.Guard, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := f.checkHas(f.config, policy); err != nil {
		return nil, err
	}
	if !slices.Contains(f.inUse, policy) {
		f.inUse = append(f.inUse, policy)
	}
	return f.node.Guard(policy), nil
}

// Reload reads the file again. Bans go on, and so do the counts of each rule that
// keeps its name, key, algorithm and window. It is an error to remove a policy
// whose Guard was asked for. On an error nothing changes.
func (f *File) Reload() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	cfg, err := rulefile.Load(f.path)
	if err != nil {
		return err
	}
	for _, policy := range f.inUse {
		if err := f.checkHas(cfg, policy); err != nil {
			return fmt.Errorf("%w, and the program uses it", err)
		}
	}
	if f.revision, err = f.node.Replace(f.revision, cfg); err == nil {
		f.config = cfg
	}
	return err
}

func (f *File) checkHas(cfg *config.Config, policy string) error {
	if policy == "" && len(cfg.Policies) == 1 {
		return nil
	}
	policy = cmp.Or(policy, config.DefaultPolicy)
	if !slices.ContainsFunc(cfg.Policies, func(p config.Policy) bool { return p.Name == policy }) {
		return fmt.Errorf("%s has no policy %q", f.path, policy)
	}
	return nil
}

// Close lets queued requests go, gives calls to the file's listeners until ctx
// ends, and saves the bans. Afterwards its Guards admit every request, so close
// it after the servers that use them.
func (f *File) Close(ctx context.Context) { f.node.Close(ctx) }
