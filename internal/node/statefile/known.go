package statefile

import (
	"slices"
	"sync"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/ccguard/ccguard/internal/defences/known"
	"github.com/ccguard/ccguard/internal/engine"
)

// compactKnownEvery is how often clients that are no longer known leave the file.
const compactKnownEvery = time.Hour

// knownClients keeps the file's journal of known clients in step with the engine.
type knownClients struct {
	engine *engine.Engine

	mu      sync.Mutex // never held during I/O, since requests take it
	pending []known.Standing
	whole   bool // the next write replaces the journal by the engine's table

	// Store.disk guards the rest.
	compacted time.Time
	kept      int // records, when it was compacted
	added     int // since then
}

// NoteStanding queues a known client. It never waits for the disk.
func (s *Store) NoteStanding(standing known.Standing) {
	k := &s.known
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.whole = k.whole || len(k.pending) == maxPending; !k.whole {
		k.pending = append(k.pending, standing)
	}
}

func (k *knownClients) rewrite() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.whole = true
}

func (k *knownClients) restore(stored []known.Standing) {
	now, offset := k.engine.Now().UnixNano(), k.engine.WallOffset()
	for _, standing := range stored {
		k.engine.Known().Merge(standing.Shifted(-offset), now)
	}
	k.rewrite()
}

func (k *knownClients) write(f *file) error {
	k.mu.Lock()
	pending, whole := k.pending, k.whole
	k.pending, k.whole = nil, false
	k.mu.Unlock()

	now, offset := k.engine.Now(), k.engine.WallOffset()
	var records []byte
	add := func(standing known.Standing) { records = standing.Shifted(offset).Append(records) }
	due := k.kept+k.added > 0 && now.Sub(k.compacted) >= compactKnownEvery
	if whole = whole || due || k.added > max(k.kept/2, maxPending); whole {
		k.engine.Known().Each(now.UnixNano(), add)
		k.compacted, k.kept, k.added = now, len(records)/known.StandingBytes, 0
	} else if len(pending) == 0 {
		return nil
	} else {
		for _, standing := range pending {
			add(standing)
		}
		k.added += len(pending)
	}
	err := f.update(func(tx *bolt.Tx) error {
		if whole {
			if err := knownJournal.clear(tx); err != nil {
				return err
			}
		}
		return knownJournal.append(tx, slices.Collect(slices.Chunk(records, blockBytes-blockBytes%known.StandingBytes)))
	})
	if err != nil {
		k.rewrite()
	}
	return err
}

func (c *contents) readKnown(tx *bolt.Tx) error {
	return knownJournal.each(tx, func(block []byte) error {
		c.known = slices.AppendSeq(c.known, known.Standings(block))
		return nil
	})
}
