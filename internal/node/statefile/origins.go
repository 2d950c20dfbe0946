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

// A history is what a policy's `protect` has learnt of one origin, as it is stored.
type history struct {
	originName
	Saved   time.Time       `json:"saved"`
	History protect.History `json:"history"`
}

type originName struct {
	Policy string `json:"policy"`
	Origin string `json:"origin,omitempty"`
}

// A saving is when a policy's histories were last taken, and after how many lessons.
type saving struct {
	at      time.Time
	lessons uint64
}

// origins keeps what each policy has learnt of its origins.
type origins struct {
	engine *engine.Engine

	mu     sync.Mutex // never held during I/O, since a reload takes it
	stored map[originName]history
	// saved has the policies that have been given their stored histories.
	saved map[*protect.Origins]saving
	dirty bool
}

// RestoreOrigins gives the stored histories to the policies that a reload has brought.
func (s *Store) RestoreOrigins() { s.origins.restore(nil) }

// each visits the origins in force.
func (o *origins) each(visit func(policy string, origins *protect.Origins)) {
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
		o.stored = map[originName]history{}
	}
	for _, h := range read {
		o.stored[h.originName] = h
	}
	byPolicy, saved := map[string][]history{}, map[*protect.Origins]saving{}
	for name, h := range o.stored {
		byPolicy[name.Policy] = append(byPolicy[name.Policy], h)
	}
	o.each(func(policy string, origins *protect.Origins) {
		last, met := o.saved[origins]
		if !met || read != nil {
			for _, h := range byPolicy[policy] {
				origins.Restore(h.Origin, h.History)
			}
			if !met && byPolicy[policy] != nil {
				last.lessons = origins.Lessons()
			}
		}
		saved[origins] = last
	})
	o.saved = saved
}

// rewrite makes every history due.
func (o *origins) rewrite() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for origin := range o.saved {
		o.saved[origin] = saving{}
	}
	o.dirty = len(o.stored) > 0
}

// collect returns all histories, and whether the file lacks any of them.
func (o *origins) collect() (blocks [][]byte, dirty bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	now, wall := o.engine.Now(), o.engine.WallNow().UTC()
	o.each(func(policy string, origins *protect.Origins) {
		last, met := o.saved[origins]
		if !met || now.Sub(last.at) < saveHistoryEvery {
			return
		}
		if lessons := origins.Lessons(); lessons != last.lessons {
			for name, h := range origins.Histories() {
				name := originName{policy, name}
				o.stored[name], o.saved[origins], o.dirty = history{name, wall, h}, saving{now, lessons}, true
			}
		}
	})
	if dirty, o.dirty = o.dirty, false; !dirty {
		return nil, false
	}
	maps.DeleteFunc(o.stored, func(_ originName, h history) bool { return wall.Sub(h.Saved) > historyLife })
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
