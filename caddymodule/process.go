package caddymodule

import (
	"path/filepath"
	"slices"
	"sync"

	"github.com/caddyserver/caddy/v2"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/ccguard/ccguard/internal/defences/ban"
	"github.com/ccguard/ccguard/internal/doors"
	"github.com/ccguard/ccguard/internal/node"
)

// processNode holds the counts and bans, so it belongs to the process and not to a config.
var processNode = sync.OnceValue(func() *node.Node {
	return node.New(node.Options{
		Logger:          zap.New(currentLog{}).Named(moduleName),
		DefaultStateDir: filepath.Join(caddy.AppDataDir(), moduleName),
		Servers:         doors.Servers,
		OnIncident:      emitIncident,
		OnBan: func(b ban.Ban) {
			if a := running.newest(); a != nil {
				a.emitBan(b)
			}
		},
	})
})

// running has the apps that have started and not stopped: two during a reload,
// until Caddy stops either the old one or, if the reload failed, the new one.
var running appStack

type appStack struct {
	mu   sync.Mutex
	apps []*app
}

func (s *appStack) add(a *app) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.apps = append(s.apps, a)
}

func (s *appStack) remove(a *app) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.apps = slices.DeleteFunc(s.apps, func(other *app) bool { return other == a })
}

// newest returns nil if no config uses ccguard.
func (s *appStack) newest() *app {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.apps) == 0 {
		return nil
	}
	return s.apps[len(s.apps)-1]
}

// currentLog writes to the log of the newest config, because a reload may close
// the writers of the one before.
type currentLog struct{ fields []zapcore.Field }

func (c currentLog) core() zapcore.Core {
	log := caddy.Log()
	if a := running.newest(); a != nil {
		log = a.log
	}
	return log.With(c.fields...).Core()
}

func (c currentLog) Enabled(level zapcore.Level) bool { return c.core().Enabled(level) }

func (c currentLog) With(fields []zapcore.Field) zapcore.Core {
	return currentLog{slices.Concat(c.fields, fields)}
}

func (c currentLog) Check(e zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	return c.core().Check(e, checked)
}

func (c currentLog) Write(e zapcore.Entry, fields []zapcore.Field) error {
	return c.core().Write(e, fields)
}

func (c currentLog) Sync() error { return c.core().Sync() }
