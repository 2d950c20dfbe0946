package statefile

import (
	"slices"
	"sync"
	"time"

	bolt "go.etcd.io/bbolt"
)

const (
	// maxPending bounds the bytes that wait for the disk, at some 80,000 bans. Past
	// it, the engine's records are copied instead, so nothing is lost.
	maxPending = 4 << 20
	// copyBytes is about the most of a copy that one transaction writes. It bounds
	// the memory that takes, and how long newer records wait.
	copyBytes = 2 << 20
	// copyEvery is how often records that the engine has dropped leave the file, if they are an eighth of it.
	copyEvery = 10 * time.Minute
	// leastGrowth spares a small journal from being copied all the time.
	leastGrowth = 256 << 10
)

// A follower keeps a journal in step with some records of the engine. It appends
// changes as they come. When the journal has grown by half, it appends a copy of
// all the records, and then drops what came before. So whenever the process is
// killed, reading the journal in order gives the records.
type follower struct {
	journal journal
	// copyPart adds the engine's records, in one of so many parts.
	copyPart func(part int, to *blocks)
	parts    int

	mu      sync.Mutex // never held during I/O, since requests take it
	pending blocks
	stale   bool // the journal lacks more than what is pending

	// Store.disk guards the rest.
	copy        *progress // nil unless one is under way
	copiedAt    time.Time
	kept, added int // bytes of the last copy, and since
}

// progress is how far a copy has come.
type progress struct {
	after       uint64 // the last block before it
	part, bytes int
}

// note queues a change. It never waits for the disk.
func (w *follower) note(record []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.pending.bytes < maxPending {
		w.pending.add(record)
	} else {
		w.stale = true
	}
}

func (w *follower) rewrite() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.stale = true
}

// restart is for a file that was just opened.
func (w *follower) restart() {
	w.copy = nil
	w.rewrite()
}

func (w *follower) unwritten() [][]byte {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.pending.list)
}

// write returns nil once the journal has all that was noted before the call.
func (w *follower) write(f *file, now time.Time) error {
	if err := w.finishCopy(f); err != nil { // one that an error cut short
		return err
	}
	w.mu.Lock()
	stale := w.stale
	w.stale = false
	w.mu.Unlock()
	if stale || w.added > max(w.kept/2, leastGrowth) || w.shrunk(now) {
		w.copy, w.copiedAt = new(progress), now
		return w.finishCopy(f)
	}
	return w.step(f)
}

// shrunk looks, every copyEvery, whether a copy would free enough. So an idle node writes nothing.
func (w *follower) shrunk(now time.Time) bool {
	if now.Sub(w.copiedAt) < copyEvery {
		return false
	}
	w.copiedAt = now
	size := 0
	for part := range w.parts {
		var records blocks
		w.copyPart(part, &records)
		size += records.bytes
	}
	return size < (w.kept+w.added)*7/8
}

func (w *follower) finishCopy(f *file) (err error) {
	for w.copy != nil && err == nil {
		err = w.step(f)
	}
	return err
}

// step is one transaction: what is pending, and then the next parts of a copy.
func (w *follower) step(f *file) error {
	w.mu.Lock()
	changes := w.pending
	w.pending = blocks{}
	w.mu.Unlock()

	var err error
	if w.copy != nil {
		err = w.advance(f, changes)
	} else if changes.bytes > 0 {
		err = f.update(func(tx *bolt.Tx) error { return w.journal.append(tx, changes.encrypted(f.cipher)) })
		w.added += changes.bytes
	}
	if err != nil {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.pending = blocks{append(changes.list, w.pending.list...), changes.bytes + w.pending.bytes}
		if w.pending.bytes > 2*maxPending {
			w.pending, w.stale = blocks{}, true
		}
	}
	return err
}

func (w *follower) advance(f *file, changes blocks) error {
	var records blocks
	next := *w.copy
	for ; next.part < w.parts && records.bytes < copyBytes; next.part++ {
		w.copyPart(next.part, &records)
	}
	if next.bytes += records.bytes; records.bytes == 0 {
		records.add(nil) // a journal without a block counts as damaged
	}
	err := f.update(func(tx *bolt.Tx) error {
		if err := w.journal.append(tx, changes.encrypted(f.cipher)); err != nil {
			return err
		}
		if w.copy.part == 0 {
			next.after = tx.Bucket(w.journal).Sequence()
		}
		if err := w.journal.append(tx, records.encrypted(f.cipher)); err != nil || next.part < w.parts {
			return err
		}
		return w.journal.dropThrough(tx, next.after)
	})
	switch {
	case err != nil:
	case next.part < w.parts:
		w.copy = &next
	default:
		w.copy, w.kept, w.added = nil, next.bytes, 0
	}
	return err
}
