package statefile

import (
	"encoding/binary"
	"errors"
	"maps"
	"slices"
	"sync"

	bolt "go.etcd.io/bbolt"

	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/language/config"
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
	if part == 0 {
		s.copyUnloaded(to)
	}
	s.engine.Quotas().Each(part, func(c *engine.Counter, count algo.PeriodCount) { to.add(packQuota(record, c.ID(), count)) })
}

const (
	idBytes = 16
	// Version 1 ends a count after used.
	quotaBytes, quotaBytes1 = idBytes + key.Size + 20, idBytes + key.Size + 8
	// keptPeriods of a rule are restored beside the present one, in case the clock is wrong.
	keptPeriods = 3
)

// packQuota appends a count as the journal has it. The counter's id is text, and the
// numbers are big-endian. end is that of the period, in Unix minutes. An unban has used 0.
//
//	counter:16 key:17 end:4 used:4 own:4 acked:4 id:4
func packQuota(to []byte, id string, count algo.PeriodCount) []byte {
	k := count.Key.Pack()
	to = append(append(to, id...), k[:]...)
	for _, n := range [...]uint32{count.End, count.Used, count.Own, count.Acked, count.ID} {
		to = binary.BigEndian.AppendUint32(to, n)
	}
	return to
}

// A storedCount names a count in the journal.
type storedCount struct {
	key key.Key
	end uint32
}

// unloadedQuotas has the stored counts of rules that are not loaded, by counter. A
// process may start with part of its config, or with a mistake in it.
type unloadedQuotas map[string]map[storedCount]algo.PeriodCount

func (s *Store) copyUnloaded(to *blocks) {
	s.mu.Lock()
	defer s.mu.Unlock()
	record, over := make([]byte, 0, quotaBytes), s.engine.WallNow().Add(-config.Day).Unix()/60
	for id, counts := range s.unloaded {
		maps.DeleteFunc(counts, func(c storedCount, _ algo.PeriodCount) bool { return int64(c.end) < over })
		for _, count := range counts {
			to.add(packQuota(record, id, count))
		}
	}
}

// RestoreQuotas gives the stored counts to the rules that a reload has brought.
func (s *Store) RestoreQuotas() {
	now := s.engine.Now().UnixNano()
	for id, c := range s.engine.Quotas().ByID {
		s.mu.Lock()
		counts := s.unloaded[id]
		s.mu.Unlock()
		for _, count := range counts {
			c.Restore(count, now)
		}
		s.mu.Lock()
		delete(s.unloaded, id)
		s.mu.Unlock()
	}
}

func eachQuota(tx *bolt.Tx, cipher *key.Cipher, visit func(id string, count algo.PeriodCount)) error {
	size := quotaBytes
	if cipher == nil {
		size = quotaBytes1
	}
	return quotasJournal.decrypted(tx, cipher, func(block []byte) error {
		if len(block)%size != 0 {
			return errors.New("a quota's count is cut short")
		}
		for stored := range slices.Chunk(block, size) {
			var record [quotaBytes]byte
			copy(record[:], stored)
			number := func(i int) uint32 { return binary.BigEndian.Uint32(record[idBytes+key.Size+4*i:]) }
			k := key.Unpack([key.Size]byte(record[idBytes:]))
			visit(string(record[:idBytes]), algo.PeriodCount{Key: k, End: number(0), Used: number(1), Own: number(2), Acked: number(3), ID: number(4)})
		}
		return nil
	})
}

func (s *Store) restoreQuotas(tx *bolt.Tx, cipher *key.Cipher) error {
	latest := map[string][]uint32{}
	err := eachQuota(tx, cipher, func(id string, count algo.PeriodCount) {
		if i, found := slices.BinarySearch(latest[id], count.End); !found {
			ends := slices.Insert(latest[id], i, count.End)
			latest[id] = ends[max(len(ends)-keptPeriods, 0):]
		}
	})
	if err != nil {
		return err
	}
	now, counters, unloaded := s.engine.Now().UnixNano(), s.engine.Quotas().ByID, unloadedQuotas{}
	for id, c := range counters {
		latest[id] = append(latest[id], c.Periodic.End(now))
	}
	restore := func(id string, count algo.PeriodCount) {
		switch name := (storedCount{count.Key, count.End}); {
		case counters[id] != nil:
			counters[id].Restore(count, now)
		case count.Used == 0:
			delete(unloaded[id], name)
		case unloaded[id] == nil:
			unloaded[id] = map[storedCount]algo.PeriodCount{name: count}
		default:
			unloaded[id][name] = count
		}
	}
	err = eachQuota(tx, cipher, func(id string, count algo.PeriodCount) {
		if count.Used == 0 { // an unban, in whichever period
			for _, count.End = range latest[id] {
				restore(id, count)
			}
		} else if slices.Contains(latest[id], count.End) {
			restore(id, count)
		}
	})
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(unloaded) > 0 {
		s.unloaded = unloaded
	}
	return err
}
