package statefile

import (
	"errors"
	"math"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/requests/key"
)

// Note queues what an event changed. It never waits for the disk.
func (s *Store) Note(ev engine.Event) {
	note := func(b engine.Ban) { s.bans.note(pack(make([]byte, 0, 128), b)) }
	if ev.Kind == engine.EventBanned && !ev.Shadow {
		note(ev.Ban.Shifted(s.engine.WallOffset()))
	}
	if ev.Kind == engine.EventMode {
		s.noteMode(ev.Policy, ev.Mode)
	}
	if ev.Kind == engine.EventUnbanned {
		for _, b := range ev.Lifted {
			note(engine.Ban{Policy: b.Policy, Key: b.Key, Until: time.Unix(0, 0), Forget: time.Unix(0, 0)})
		}
	}
}

func (s *Store) copyBans(part int, to *blocks) {
	record, offset := make([]byte, 0, 128), s.engine.WallOffset()
	s.engine.EachRecord(part, func(b engine.Ban) { to.add(pack(record, b.Shifted(offset))) })
}

// banName is what a later record of a ban shares with those that it replaces.
type banName struct {
	policy string
	key    key.Key
}

// replayBans visits the file's bans, oldest first. It leaves out those that were
// lifted or cut short later, and those that have a change among the unwritten blocks.
func replayBans(tx *bolt.Tx, cipher *key.Cipher, now time.Time, unwritten [][]byte, visit func(engine.Ban)) error {
	// The JSON bucket has position 0.
	walk := func(use func(position int, b engine.Ban)) error {
		position := 0
		return bansJournal.decrypted(tx, cipher, func(block []byte) error {
			return unpack(block, func(b engine.Ban) { position++; use(position, b) })
		})
	}
	voidThrough := map[banName]int{}
	err := walk(func(position int, b engine.Ban) {
		if b.Rule == "" && !b.Forget.After(now) {
			voidThrough[banName{b.Policy, b.Key}] = position
		}
	})
	for _, block := range unwritten {
		err = errors.Join(err, unpack(block, func(b engine.Ban) { voidThrough[banName{b.Policy, b.Key}] = math.MaxInt }))
	}
	if err != nil {
		return err
	}
	offer := func(position int, b engine.Ban) {
		if through, void := voidThrough[banName{b.Policy, b.Key}]; !void || position > through {
			visit(b)
		}
	}
	jsonBans := tx.Bucket(bansBucket)
	if jsonBans == nil {
		return walk(offer)
	}
	err = jsonBans.ForEach(func(name, value []byte) error {
		b, err := decode(name, value)
		if err == nil {
			offer(0, b)
		}
		return err
	})
	return errors.Join(err, walk(offer))
}

func (s *Store) restoreBans(tx *bolt.Tx, cipher *key.Cipher) error {
	offset := s.engine.WallOffset()
	return replayBans(tx, cipher, s.engine.WallNow(), s.bans.unwritten(), func(b engine.Ban) { s.engine.Restore(b.Shifted(-offset)) })
}
