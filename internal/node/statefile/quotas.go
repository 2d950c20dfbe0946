package statefile

import (
	"encoding/binary"
	"errors"
	"slices"
	"sync"

	bolt "go.etcd.io/bbolt"

	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/limits/algo"
	"github.com/ccguard/ccguard/internal/requests/key"
)

// maxUnsaved bounds the keys that wait for the disk. Past it, all counts are copied instead.
const maxUnsaved = 1 << 16

// unsavedQuotas are the keys whose counts have changed. A key is written once for
// each Sync, however many requests it has made.
type unsavedQuotas struct {
	mu       sync.Mutex         // requests take it with a shard locked
	keys     map[quotaName]bool // true if the count was cleared meanwhile
	overflow bool
}

type quotaName struct {
	counter *engine.Counter
	key     key.Key
}

// NoteQuota queues a key whose count has changed. It never waits for the disk.
func (s *Store) NoteQuota(c *engine.Counter, k key.Key, cleared bool) {
	u := &s.unsaved
	u.mu.Lock()
	defer u.mu.Unlock()
	switch name := (quotaName{c, k}); {
	case len(u.keys) >= maxUnsaved:
		u.overflow = true
	case u.keys == nil:
		u.keys = map[quotaName]bool{name: cleared}
	default:
		u.keys[name] = u.keys[name] || cleared
	}
}

func (s *Store) queueQuotas() {
	u := &s.unsaved
	u.mu.Lock()
	keys, overflow := u.keys, u.overflow
	u.keys, u.overflow = nil, false
	u.mu.Unlock()
	if overflow {
		s.quotas.rewrite()
	}
	record, now := make([]byte, 0, quotaBytes), s.engine.Now().UnixNano()
	for name, cleared := range keys {
		if cleared {
			s.quotas.note(packQuota(record, name.counter.ID(), algo.PeriodCount{Key: name.key}))
		}
		if count := name.counter.PeriodCount(name.key, now); count.Used > 0 {
			s.quotas.note(packQuota(record, name.counter.ID(), count))
		}
	}
}

func (s *Store) copyQuotas(part int, to *blocks) {
	record := make([]byte, 0, quotaBytes)
	s.engine.EachQuotaCount(part, func(id string, count algo.PeriodCount) { to.add(packQuota(record, id, count)) })
}

const (
	idBytes    = 16
	quotaBytes = idBytes + key.Size + 8
)

// packQuota appends a count as the journal has it. The counter's id is text, and the
// numbers are big-endian. end is that of the period, in Unix minutes. An unban has used 0.
//
//	id:16 key:17 end:4 used:4
func packQuota(to []byte, id string, count algo.PeriodCount) []byte {
	k := count.Key.Pack()
	to = append(append(to, id...), k[:]...)
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(to, count.End), count.Used)
}

// restoreQuotas passes over the counts of rules that are not loaded, as a reload would drop them.
func (s *Store) restoreQuotas(tx *bolt.Tx) error {
	counters, now := s.engine.QuotaCounters(), s.engine.Now().UnixNano()
	return quotasJournal.each(tx, func(block []byte) error {
		if len(block)%quotaBytes != 0 {
			return errors.New("a quota's count is cut short")
		}
		for record := range slices.Chunk(block, quotaBytes) {
			if c, numbers := counters[string(record[:idBytes])], record[idBytes+key.Size:]; c != nil {
				k := key.Unpack([key.Size]byte(record[idBytes:]))
				c.Restore(algo.PeriodCount{Key: k, End: binary.BigEndian.Uint32(numbers), Used: binary.BigEndian.Uint32(numbers[4:])}, now)
			}
		}
		return nil
	})
}
