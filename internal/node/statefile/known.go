package statefile

import (
	bolt "go.etcd.io/bbolt"

	"github.com/ccguard/ccguard/internal/defences/known"
	"github.com/ccguard/ccguard/internal/requests/key"
)

// NoteStanding queues a known client. It never waits for the disk.
func (s *Store) NoteStanding(standing known.Standing) {
	s.known.note(standing.Shifted(s.engine.WallOffset()).Append(make([]byte, 0, known.StandingBytes)))
}

func (s *Store) copyKnown(_ int, to *blocks) {
	record, offset := make([]byte, 0, known.StandingBytes), s.engine.WallOffset()
	s.engine.Known().Each(s.engine.Now().UnixNano(), func(standing known.Standing) { to.add(standing.Shifted(offset).Append(record)) })
}

func (s *Store) restoreKnown(tx *bolt.Tx, cipher *key.Cipher) error {
	now, offset := s.engine.Now().UnixNano(), s.engine.WallOffset()
	return knownJournal.decrypted(tx, cipher, func(block []byte) error {
		for standing := range known.Standings(block) {
			s.engine.Known().Merge(standing.Shifted(-offset), now)
		}
		return nil
	})
}
