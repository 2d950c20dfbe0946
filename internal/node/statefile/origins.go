package statefile

import (
	"encoding/json"
	"maps"
	"slices"
	"sync"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/ccguard/ccguard/internal/defences/protect"
	"github.com/ccguard/ccguard/internal/engine"
)

const (
	// saveHistoryEvery is short beside the time over which an origin's history changes.
	saveHistoryEvery = time.Minute
	// lookRate is how many policies a second are asked whether they have learnt anything.
	lookRate = 200
	// historyLife is how long the history of a policy that is no longer loaded stays.
	historyLife = 30 * 24 * time.Hour
)

// A history is what a policy's `protect` has learnt of one origin, as it is stored.
type history struct {
	originName
	Saved   time.Time       `json:"saved"`
	History protect.History `json:"history"`
	// live, if set, has the History, which is then not kept twice.
	live *protect.Origins
}

func (h history) whole() history {
	if h.live != nil {
		h.History, h.live = h.live.History(h.Origin), nil
	}
	return h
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
	// dirty means that the journal must be written anew. Otherwise changes are appended, and a later history replaces an earlier.
	dirty    bool
	appended int
	lookedAt time.Time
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
	inForce := map[*protect.Origins]bool{}
	o.each(func(_ string, origins *protect.Origins) { inForce[origins] = true })
	for name, h := range o.stored {
		if inForce[h.live] {
			continue
		}
		h = h.whole()
		o.stored[name] = h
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
	o.dirty, o.lookedAt = len(o.stored) > 0, time.Time{}
}

// collect returns the histories that the file lacks, or all of them.
func (o *origins) collect() (blocks [][]byte, all bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	now, wall := o.engine.Now(), o.engine.WallNow().UTC()
	if now.Sub(o.lookedAt) < time.Duration(len(o.saved)/lookRate)*time.Second {
		return nil, false
	}
	o.lookedAt = now
	var changed []history
	o.each(func(policy string, origins *protect.Origins) {
		last, met := o.saved[origins]
		if !met || now.Sub(last.at) < saveHistoryEvery {
			return
		}
		if lessons := origins.Lessons(); lessons != last.lessons {
			for name, h := range origins.Histories() {
				name := originName{policy, name}
				o.stored[name], o.saved[origins] = history{originName: name, Saved: wall, live: origins}, saving{now, lessons}
				changed = append(changed, history{originName: name, Saved: wall, History: h})
			}
		}
	})
	o.appended += len(changed)
	if all = o.dirty || 2*o.appended > len(o.stored); all {
		maps.DeleteFunc(o.stored, func(_ originName, h history) bool { return wall.Sub(h.Saved) > historyLife })
		changed, o.dirty, o.appended = slices.Collect(maps.Values(o.stored)), false, 0
	}
	for _, h := range changed {
		// Only a number that is not finite fails, and such a history is better lost.
		if text, err := json.Marshal(h.whole()); err == nil {
			blocks = append(blocks, text)
		}
	}
	return blocks, all
}

func (o *origins) write(f *file) error {
	blocks, all := o.collect()
	if !all && len(blocks) == 0 {
		return nil
	}
	err := f.update(func(tx *bolt.Tx) error {
		if all {
			if err := originsJournal.clear(tx); err != nil {
				return err
			}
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
