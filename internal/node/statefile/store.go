// Package statefile keeps on disk an engine's bans, its known clients, what it has
// learnt of its origins, and the generated secret. The engine is the truth and the
// file follows it, so no fault of the file touches a decision.
package statefile

import (
	"bytes"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/ccguard/ccguard/internal/engine"
)

const (
	// maxPending bounds the changes that wait for the disk. Past it, the next
	// write copies the engine's records instead, so nothing is lost.
	maxPending = 16384
	// sweepEvery is how often records that the engine has dropped leave the file.
	sweepEvery = 10 * time.Minute
)

var errClosed = errors.New("the state file is closed")

// Store is the state file of one folder. It starts no goroutine: its owner
// calls Sync. Each spell of failure is one line in the log.
type Store struct {
	engine *engine.Engine
	log    *zap.Logger
	path   string
	// failing can be read while a write hangs.
	failing atomic.Pointer[error]
	known   knownClients
	origins origins

	mu      sync.Mutex // never held during I/O, since requests take it
	pending backlog
	secret  []byte

	disk    sync.Mutex  // guards the rest
	file    *file       // nil if it could not be opened
	opened  fs.FileInfo // what was at path at the last try
	closed  bool
	swept   time.Time
	records int // at the last sweep
	written int // since then
}

// backlog is what the file has yet to be told.
type backlog struct {
	changes changes
	whole   bool
}

// Open restores what dir holds into e, and returns the stored secret,
// if any. A file that cannot be used is left as it is, and Sync tries again.
func Open(dir string, e *engine.Engine, log *zap.Logger) (s *Store, secret []byte) {
	s = &Store{engine: e, path: filepath.Join(dir, fileName), log: log}
	s.known.engine, s.origins.engine = e, e
	secret, err := s.open()
	s.report(err)
	return s, secret
}

// Note queues what an event changed. It never waits for the disk.
func (s *Store) Note(ev engine.Event) {
	if ev.Kind == engine.EventBanned && !ev.Shadow {
		b := ev.Ban.Shifted(s.engine.WallOffset())
		s.queue(recordName(b), &b)
	}
	if ev.Kind == engine.EventUnbanned {
		for _, b := range ev.Lifted {
			s.queue(recordName(b), nil)
		}
	}
}

func (s *Store) queue(name string, b *engine.Ban) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pending.add(name, b)
}

func (l *backlog) add(name string, b *engine.Ban) {
	if l.changes == nil {
		l.changes = changes{}
	}
	if _, known := l.changes[name]; known || len(l.changes) < maxPending {
		l.changes[name] = b
	} else {
		l.whole = true
	}
}

// SetSecret queues the secret.
func (s *Store) SetSecret(secret []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !bytes.Equal(secret, s.secret) {
		s.secret, s.pending.whole = secret, true
	}
}

// Rewrite queues everything again. The file has wall-clock times, so they are wrong
// once that clock has been corrected.
func (s *Store) Rewrite() {
	s.known.rewrite()
	s.origins.rewrite()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pending.whole = true
}

// Sync returns nil once all that was queued before the call is on disk.
func (s *Store) Sync() error {
	s.disk.Lock()
	defer s.disk.Unlock()
	if s.closed {
		return errClosed
	}
	err := s.sync()
	s.report(err)
	return err
}

// Err returns why the file is behind the engine, or nil.
func (s *Store) Err() error {
	if err := s.failing.Load(); err != nil {
		return *err
	}
	return nil
}

// Close writes what is queued and releases the file.
func (s *Store) Close() {
	s.disk.Lock()
	defer s.disk.Unlock()
	if s.closed {
		return
	}
	s.closed = true
	s.origins.rewrite()
	s.report(s.sync())
	s.drop()
}

func (s *Store) sync() error {
	info, err := os.Stat(s.path)
	same := err == nil && os.SameFile(info, s.opened)
	if same && lasting(s.Err()) {
		return s.Err()
	}
	if !same || s.file == nil {
		s.drop()
		if _, err := s.open(); err != nil {
			return err
		}
	}

	s.mu.Lock()
	taken, secret := s.pending, s.secret
	s.pending = backlog{}
	s.mu.Unlock()
	if err = s.write(taken, secret); err != nil {
		s.requeue(taken)
	} else if err = s.known.write(s.file); err == nil {
		err = s.origins.write(s.file)
	}
	if lasting(err) {
		s.drop()
	}
	return err
}

func (s *Store) write(l backlog, secret []byte) error {
	now := s.engine.Now()
	// Under a flood the engine also drops bans to stay within its ceiling.
	// Sweeping whenever the file may have doubled bounds it by that ceiling too.
	due := s.records+s.written > 0 && now.Sub(s.swept) >= sweepEvery
	if !l.whole && !due && s.written <= max(s.records, maxPending) {
		if len(l.changes) == 0 {
			return nil
		}
		s.written += len(l.changes)
		return s.file.write(l.changes, nil, nil)
	}
	records := s.engine.Records()
	all := make(changes, len(records))
	for i, b := range records {
		records[i] = b.Shifted(s.engine.WallOffset())
		all[recordName(b)] = &records[i]
	}
	batch := all
	if !l.whole {
		batch = changes{}
		maps.Copy(batch, l.changes)
	}
	if err := s.file.write(batch, all, secret); err != nil {
		return err
	}
	s.swept, s.records, s.written = now, len(records), 0
	return nil
}

// requeue puts back what could not be written, behind anything newer.
func (s *Store) requeue(failed backlog) {
	s.mu.Lock()
	defer s.mu.Unlock()
	newer := s.pending
	s.pending = failed
	s.pending.whole = failed.whole || newer.whole
	for name, b := range newer.changes {
		s.pending.add(name, b)
	}
}

// open merges the file into the engine, and has the next write do the reverse.
func (s *Store) open() (secret []byte, err error) {
	f, held, err := openFile(s.path)
	s.opened, _ = os.Stat(s.path)
	if err != nil {
		return nil, err
	}
	s.file = f
	for _, b := range held.bans {
		s.mu.Lock()
		_, outdated := s.pending.changes[recordName(b)]
		s.mu.Unlock()
		if !outdated {
			s.engine.Restore(b.Shifted(-s.engine.WallOffset()))
		}
	}
	s.known.restore(held.known)
	s.origins.restore(held.origins)
	s.Rewrite()
	return held.secret, nil
}

func (s *Store) drop() {
	if s.file != nil {
		s.file.close()
		s.file = nil
	}
}

func (s *Store) report(err error) {
	if err == nil {
		if s.failing.Swap(nil) != nil {
			s.log.Info("bans are being saved again", zap.String("file", s.path))
		}
	} else if s.failing.Swap(&err) == nil {
		s.log.Error("bans are in force but are not being saved", zap.String("file", s.path), zap.Error(err))
	}
}
