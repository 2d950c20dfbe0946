// Package statefile keeps on disk an engine's bans, its known clients, its quotas, what it has
// learnt of its origins, its attack modes and its generated secrets. The engine is the truth and the
// file follows it, so no fault of the file touches a decision.
package statefile

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	bolt "go.etcd.io/bbolt"
	"go.uber.org/zap"

	"github.com/ccguard/ccguard/internal/defences/ban"
	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/requests/key"
)

var errClosed = errors.New("the state file is closed")

// Store is the state file of one folder. It starts no goroutine: its owner
// calls Sync. Each spell of failure is one line in the log.
type Store struct {
	engine *engine.Engine
	log    *zap.Logger
	path   string
	// failing can be read while a write hangs.
	failing             atomic.Pointer[error]
	bans, known, quotas follower
	unsaved             unsavedQuotas
	origins             origins

	mu       sync.Mutex // never held during I/O
	secret   []byte
	unloaded unloadedQuotas
	modes    map[string]string

	disk   sync.Mutex  // guards the rest
	file   *file       // nil if it could not be opened
	opened fs.FileInfo // what was at path at the last try
	closed bool
	saved  []byte // the settings that the file has
}

// Open restores what dir holds into e, and returns the stored secret,
// if any. A file that cannot be used is left as it is, and Sync tries again.
func Open(dir string, e *engine.Engine, log *zap.Logger) (s *Store, secret []byte) {
	s = &Store{engine: e, path: filepath.Join(dir, fileName), log: log}
	s.bans = follower{journal: bansJournal, copyPart: s.copyBans, parts: ban.Parts}
	s.known = follower{journal: knownJournal, copyPart: s.copyKnown, parts: 1}
	s.quotas = follower{journal: quotasJournal, copyPart: s.copyQuotas, parts: engine.QuotaParts}
	s.origins.engine = e
	s.report(s.open())
	return s, s.secret
}

// Rewrite queues everything again. The file has wall-clock times, so they are wrong
// once that clock has been corrected.
func (s *Store) Rewrite() {
	s.known.rewrite()
	s.quotas.rewrite()
	s.origins.rewrite()
	s.bans.rewrite()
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
		if err := s.open(); err != nil {
			return err
		}
	}

	if err = s.write(); lasting(err) {
		s.drop()
	}
	return err
}

func (s *Store) write() error {
	if err := keepKey(filepath.Join(filepath.Dir(s.path), keyName), s.file.cipher); err != nil {
		return err
	}
	if text, _ := json.Marshal(s.settings()); !bytes.Equal(text, s.saved) { // every field can be written
		if err := s.file.writeMeta(text); err != nil {
			return err
		}
		s.saved = text
	}
	s.queueQuotas()
	for _, w := range []*follower{&s.bans, &s.known, &s.quotas} {
		if err := w.write(s.file, s.engine.Now()); err != nil {
			return err
		}
	}
	return s.origins.write(s.file)
}

// open merges the file into the engine, and has the next write do the reverse.
func (s *Store) open() error {
	f, held, err := openFile(s.path, func(tx *bolt.Tx, cipher *key.Cipher) error {
		return errors.Join(s.restoreBans(tx, cipher), s.restoreKnown(tx, cipher), s.restoreQuotas(tx, cipher))
	})
	s.opened, _ = os.Stat(s.path)
	if err != nil {
		return err
	}
	s.restoreSettings(held.settings)
	s.origins.restore(held.origins)
	s.origins.rewrite()
	s.bans.restart()
	s.known.restart()
	s.quotas.restart()
	if s.file, s.saved = f, nil; f.cipher == nil {
		defer f.close()
		return s.upgrade()
	}
	return nil
}

// upgrade replaces a file of version 1 whole, since its free pages would keep the plain digests.
func (s *Store) upgrade() (err error) {
	next := s.path + ".new"
	_ = os.Remove(next) // of an upgrade that was cut short
	if s.file, _, err = openFile(next, func(*bolt.Tx, *key.Cipher) error { return nil }); err == nil {
		err = s.write()
	}
	if err == nil {
		err = os.Rename(next, s.path)
	}
	if err != nil {
		s.drop()
		_ = os.Remove(next)
	}
	s.opened, _ = os.Stat(s.path)
	return err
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
