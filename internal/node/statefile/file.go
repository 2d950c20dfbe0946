package statefile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strconv"
	"syscall"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/ccguard/ccguard/internal/requests/key"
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
	// cipher is nil for a file of version 1, which is only read.
	cipher *key.Cipher
	// wrecked is set once bbolt has panicked, after which its locks may be held.
	wrecked bool
}

// contents is the small part of what a file held when it was opened.
type contents struct {
	settings
	origins []history
}

// openFile checks the whole file, and then has restore read it. It writes nothing to one that exists.
func openFile(path string, restore func(*bolt.Tx, *key.Cipher) error) (*file, contents, error) {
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
		return f.open(path, false, func(tx *bolt.Tx) (err error) {
			if f.cipher, err = c.read(tx, filepath.Join(filepath.Dir(path), keyName)); err != nil {
				return err
			}
			return restore(tx, f.cipher)
		})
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
	case !system && !lasting(err) && !errors.Is(err, errKey):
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

// read returns the file's cipher, which it makes for an empty one.
func (c *contents) read(tx *bolt.Tx, keyPath string) (*key.Cipher, error) {
	if first, _ := tx.Cursor().First(); first == nil && tx.ID() <= firstTransaction {
		return readKey(keyPath, true)
	}
	meta, version := tx.Bucket(metaBucket), 0
	if meta != nil {
		version, _ = strconv.Atoi(string(meta.Get(formatKey)))
	}
	if version > formatVersion {
		return nil, fmt.Errorf("%w (it has format %d, and this one reads %d)", errNewer, version, formatVersion)
	}
	if version < 1 {
		return nil, errors.New("it is not a ccguard state file")
	}
	if err := checkNames(tx, version); err != nil {
		return nil, err
	}
	for _, j := range journals {
		if err := j.verify(tx, version); err != nil {
			return nil, err
		}
	}
	if err := c.readOrigins(tx); err != nil {
		return nil, err
	}
	if version == 1 {
		return nil, c.readVersion1(tx)
	}
	text, err := unseal(meta.Get(settingsKey))
	if err != nil {
		return nil, err
	}
	cipher, err := readKey(keyPath, false)
	if err != nil {
		return nil, err
	}
	if text, err = cipher.Open(text); err != nil {
		return nil, errKey
	}
	return cipher, json.Unmarshal(text, &c.settings)
}

// firstTransaction is the ID that bbolt gives a file before anything is written.
const firstTransaction = 1

// checkNames finds damage to a name, which would otherwise pass for a bucket that was never written.
func checkNames(tx *bolt.Tx, version int) error {
	needed, allowed := journals, append([]journal{metaBucket}, journals...)
	if version == 1 {
		needed, allowed = []journal{bansBucket}, append(allowed, bansBucket)
	}
	for _, name := range needed {
		if tx.Bucket(name) == nil {
			return fmt.Errorf("it has no bucket %s", name)
		}
	}
	err := tx.ForEach(func(name []byte, bucket *bolt.Bucket) error {
		if bucket == nil || !slices.ContainsFunc(allowed, func(j journal) bool { return bytes.Equal(j, name) }) {
			return fmt.Errorf("it has an unknown bucket %.20q", name)
		}
		return nil
	})
	return errors.Join(err, tx.Bucket(metaBucket).ForEach(func(name, _ []byte) error {
		if !bytes.Equal(name, formatKey) && !bytes.Equal(name, secretKey) && !bytes.Equal(name, settingsKey) {
			return fmt.Errorf("it has an unknown setting %.20q", name)
		}
		return nil
	}))
}

func (c *contents) readVersion1(tx *bolt.Tx) error {
	if value := tx.Bucket(metaBucket).Get(secretKey); value != nil {
		secret, err := unseal(value)
		if err != nil {
			return err
		}
		c.Secret = bytes.Clone(secret)
	}
	return tx.Bucket(bansBucket).ForEach(func(_, value []byte) error {
		_, err := unseal(value)
		return err
	})
}

// update makes one synced transaction.
func (f *file) update(change func(*bolt.Tx) error) error {
	return f.guard(func() error { return f.db.Update(change) })
}

// writeMeta makes the database a state file, with these settings in JSON.
func (f *file) writeMeta(settings []byte) error {
	return f.update(func(tx *bolt.Tx) error {
		for _, j := range journals {
			if err := j.append(tx, nil); err != nil {
				return err
			}
		}
		meta, err := tx.CreateBucketIfNotExists(metaBucket)
		if err != nil {
			return err
		}
		return errors.Join(meta.Put(settingsKey, seal(f.cipher.Seal(settings))), meta.Put(formatKey, []byte(strconv.Itoa(formatVersion))))
	})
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
