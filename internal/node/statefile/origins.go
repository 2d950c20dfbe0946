package statefile

import (
	"encoding/json"
	"maps"
	"sync"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/ccguard/ccguard/internal/defences/protect"
	"github.com/ccguard/ccguard/internal/engine"
)

const (
	// saveHistoryEvery is short beside the time over which an origin's history changes.
	saveHistoryEvery = time.Minute
	// historyLife is how long the history of a policy that is no longer loaded stays.
	historyLife = 30 * 24 * time.Hour
)

// A history is what a policy's `protect` has learnt, as it is stored.
type history struct {
	Policy  string          `json:"policy"`
	Saved   time.Time       `json:"saved"`
	History protect.History `json:"history"`
}

// origins keeps what each policy has learnt of its origin.
type origins struct {
	engine *engine.Engine

	mu     sync.Mutex // never held during I/O, since a reload takes it
	stored map[string]history
	// saved is when each origin's history was last taken. An origin that has had
	// its stored history, or has none, is in it with the zero time.
	saved map[*protect.Origin]time.Time
	dirty bool
}

// RestoreOrigins gives the stored histories to the policies that a reload has brought.
func (s *Store) RestoreOrigins() { s.origins.restore(nil) }

// each visits the origins in force.
func (o *origins) each(visit func(policy string, origin *protect.Origin)) {
	if g := o.engine.Current(); g != nil {
		for _, p := range g.Policies() {
			if origin := p.Origin(); origin != nil {
				visit(p.Name(), origin)
			}
		}
	}
}

// restore takes in the histories of a file that was just opened, if any.
func (o *origins) restore(read []history) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.stored == nil {
		o.stored = map[string]history{}
	}
	for _, h := range read {
		o.stored[h.Policy] = h
	}
	saved := map[*protect.Origin]time.Time{}
	o.each(func(policy string, origin *protect.Origin) {
		at, met := o.saved[origin]
		if h, ok := o.stored[policy]; ok && (!met || read != nil) {
			origin.Restore(h.History)
		}
		saved[origin] = at
	})
	o.saved = saved
}

// rewrite makes every history due.
func (o *origins) rewrite() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for origin := range o.saved {
		o.saved[origin] = time.Time{}
	}
	o.dirty = len(o.stored) > 0
}

// collect returns all histories, and whether the file lacks any of them.
func (o *origins) collect() (blocks [][]byte, dirty bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	now, wall := o.engine.Now(), o.engine.WallNow().UTC()
	o.each(func(policy string, origin *protect.Origin) {
		if at, met := o.saved[origin]; !met || now.Sub(at) < saveHistoryEvery {
			return
		}
		if h, worthwhile := origin.History(); worthwhile {
			o.stored[policy], o.saved[origin], o.dirty = history{policy, wall, h}, now, true
		}
	})
	if dirty, o.dirty = o.dirty, false; !dirty {
		return nil, false
	}
	maps.DeleteFunc(o.stored, func(_ string, h history) bool { return wall.Sub(h.Saved) > historyLife })
	for _, h := range o.stored {
		// Only a number that is not finite fails, and such a history is better lost.
		if text, err := json.Marshal(h); err == nil {
			blocks = append(blocks, text)
		}
	}
	return blocks, true
}

func (o *origins) write(f *file) error {
	blocks, dirty := o.collect()
	if !dirty {
		return nil
	}
	err := f.update(func(tx *bolt.Tx) error {
		if err := originsJournal.clear(tx); err != nil {
			return err
		}
		return originsJournal.append(tx, blocks)
	})
	if err != nil {
		o.rewrite()
	}
	return err
}

func (c *contents) readOrigins(tx *bolt.Tx) error {
	return originsJournal.each(tx, func(block []byte) error {
		var h history
		err := json.Unmarshal(block, &h)
		c.origins = append(c.origins, h)
		return err
	})
}
