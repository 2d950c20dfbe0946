package statefile

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"strconv"
	"syscall"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

var (
	errDamaged = errors.New("the file is damaged; move it away and a new one is started")
	errNewer   = errors.New("the file is from a newer ccguard; upgrade, or move it away and a new one is started")
	errLocked  = errors.New("another process is using the file; give each its own state_dir")
)

// file is an open database.
type file struct {
	db     *bolt.DB
	handle *os.File
	// wrecked is set once bbolt has panicked, after which its locks may be held.
	wrecked bool
}

// contents is the small part of what a file held when it was opened.
type contents struct {
	secret  []byte
	origins []history
}

// openFile checks the whole file, and then has restore read it. It writes nothing to one that exists.
func openFile(path string, restore func(*bolt.Tx) error) (*file, contents, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, contents{}, err
	}
	info, err := os.Stat(path)
	fresh := errors.Is(err, fs.ErrNotExist) || err == nil && info.Size() == 0

	f, c := &file{}, contents{}
	err = f.guard(func() error {
		if !fresh {
			// Only for reading does bbolt open a file without following its pages.
			if err := f.open(path, true, f.check); err != nil {
				return err
			}
			f.close()
		}
		if err := f.open(path, false, c.read); err != nil {
			return err
		}
		return f.db.View(restore)
	})
	if err == nil {
		return f, c, nil
	}
	f.close()
	_, system := errors.AsType[syscall.Errno](err)
	switch {
	case errors.Is(err, bolterrors.ErrTimeout):
		err = errLocked
	case fresh && f.handle != nil:
		// A full disk cut the first pages short, which would later pass for damage.
		_ = os.Truncate(path, 0)
	case !system && !lasting(err):
		err = fmt.Errorf("%w (%w)", errDamaged, err)
	}
	return nil, contents{}, err
}

func (f *file) open(path string, readOnly bool, view func(*bolt.Tx) error) (err error) {
	f.db, err = bolt.Open(path, 0o600, &bolt.Options{
		ReadOnly: readOnly,
		Timeout:  time.Millisecond, // one try for the lock
		OpenFile: func(name string, flag int, mode os.FileMode) (_ *os.File, err error) {
			f.handle, err = os.OpenFile(name, flag, mode)
			return f.handle, err
		},
	})
	if err != nil {
		return err
	}
	return f.db.View(view)
}

func (f *file) check(tx *bolt.Tx) error {
	info, err := f.handle.Stat()
	if err != nil {
		return err
	}
	return checkPages(f.handle, uint64(info.Size()), uint64(f.db.Info().PageSize), uint64(tx.ID()))
}

// lasting reports whether trying the same file again is pointless.
func lasting(err error) bool { return errors.Is(err, errDamaged) || errors.Is(err, errNewer) }

func (c *contents) read(tx *bolt.Tx) error {
	if first, _ := tx.Cursor().First(); first == nil {
		return nil
	}
	meta, bans := tx.Bucket(metaBucket), tx.Bucket(bansBucket)
	version := 0
	if meta != nil {
		version, _ = strconv.Atoi(string(meta.Get(formatKey)))
	}
	if version > formatVersion {
		return fmt.Errorf("%w (it has format %d, and this one reads %d)", errNewer, version, formatVersion)
	}
	if version != formatVersion || bans == nil {
		return errors.New("it is not a ccguard state file")
	}
	if value := meta.Get(secretKey); value != nil {
		secret, err := unseal(value)
		if err != nil {
			return err
		}
		c.secret = bytes.Clone(secret)
	}
	if err := errors.Join(bansJournal.verify(tx), knownJournal.verify(tx), quotasJournal.verify(tx), c.readOrigins(tx)); err != nil {
		return err
	}
	return bans.ForEach(func(_, value []byte) error {
		_, err := unseal(value)
		return err
	})
}

// update makes one synced transaction.
func (f *file) update(change func(*bolt.Tx) error) error {
	return f.guard(func() error { return f.db.Update(change) })
}

// writeMeta makes the database a state file, and stores the secret if there is one.
func writeMeta(tx *bolt.Tx, secret []byte) error {
	if _, err := tx.CreateBucketIfNotExists(bansBucket); err != nil {
		return err
	}
	meta, err := tx.CreateBucketIfNotExists(metaBucket)
	if err != nil {
		return err
	}
	if secret != nil {
		if err := meta.Put(secretKey, seal(secret)); err != nil {
			return err
		}
	}
	return meta.Put(formatKey, []byte(strconv.Itoa(formatVersion)))
}

// guard turns what bbolt does on a damaged file, a panic or a fault in its
// memory map, into an error.
func (f *file) guard(use func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			f.wrecked, err = true, fmt.Errorf("%w (%.200v)", errDamaged, cause)
		}
	}()
	return use()
}

// close has no error to report, since every write was synced when it was made.
func (f *file) close() {
	if f.db != nil && !f.wrecked {
		_ = f.db.Close()
	} else if f.handle != nil {
		_ = f.handle.Close()
	}
}
