package statefile

import (
	bolt "go.etcd.io/bbolt"

	"github.com/ccguard/ccguard/internal/defences/known"
	"github.com/ccguard/ccguard/internal/requests/key"
)

// NoteReputation queues a known client. It never waits for the disk.
func (s *Store) NoteReputation(reputation known.Reputation) {
	s.known.note(reputation.Shifted(s.engine.WallOffset()).Append(make([]byte, 0, known.ReputationBytes)))
}

func (s *Store) copyKnown(_ int, to *blocks) {
	record, offset := make([]byte, 0, known.ReputationBytes), s.engine.WallOffset()
	s.engine.Known().Each(s.engine.Now().UnixNano(), func(reputation known.Reputation) { to.add(reputation.Shifted(offset).Append(record)) })
}

func (s *Store) restoreKnown(tx *bolt.Tx, cipher *key.Cipher) error {
	now, offset := s.engine.Now().UnixNano(), s.engine.WallOffset()
	return knownJournal.decrypted(tx, cipher, func(block []byte) error {
		for reputation := range known.Reputations(block) {
			s.engine.Known().Merge(reputation.Shifted(-offset), now)
		}
		return nil
	})
}
