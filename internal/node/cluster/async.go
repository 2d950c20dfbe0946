package cluster

import (
	"time"

	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/limits/algo"
)

const (
	// maxWatches bounds the keys that wait to be written or read. From half of it
	// on, keys are no longer kept just to be read.
	maxWatches = 1 << 16
	// roundKeys keeps a round short, so that bans and busy keys do not wait on a
	// flood of new ones.
	roundKeys = 2048
	// watchFor is how long a key is still read after its last count on this node.
	watchFor = 3 * time.Second
	// idleReadGap is the time between reads of an unused key. It shrinks with the quota
	// that is left, so a client that spends less than a limit in that time never
	// gets there unseen.
	idleReadGap = time.Second
	// maxLateness is how long after its time a count may still reach Redis.
	maxLateness = 2 * backgroundTimeout
)

// A watch is a subject that this node has counted, or looked at, lately.
type watch struct {
	subject
	unsent []algo.Mark
	// repeats means that the node has counted more than one request.
	repeats      bool
	counted, due time.Time
	used         int // after the last read
	// since spares a log the reading of what it has. It holds for one offset.
	since  int64
	offset time.Duration
}

// absorb moves the pending counts to their watches.
func (s *session) absorb() {
	now, offset := time.Now(), s.clockOffset()
	s.pending.drain(func(l line) {
		w, known := s.watches[l.subject]
		if !known {
			if len(s.watches) >= maxWatches {
				s.unsent(l.subject, l.n)
				return
			}
			w = &watch{subject: l.subject}
			s.watches[l.subject] = w
		}
		if w.counted = now; l.n == 0 {
			return
		}
		w.repeats = known || l.n > 1
		at := l.counter.Shared.MarkAt(l.at, offset)
		if last := len(w.unsent) - 1; last >= 0 && w.unsent[last].At == at {
			w.unsent[last].N += l.n
		} else {
			w.unsent = append(w.unsent, algo.Mark{At: at, N: l.n})
		}
		// The newer marks fill the limit by themselves.
		if len(w.unsent) > l.counter.Rule().Rate.Count {
			w.unsent = w.unsent[1:]
		}
	})
}

// dueWatches returns a round's work, and whether that leaves any.
func (s *session) dueWatches() (due []*watch, backlog bool) {
	var light []*watch
	now := time.Now()
	for _, w := range s.watches {
		switch dirty := len(w.unsent) > 0; {
		case dirty && w.repeats:
			due = append(due, w)
		case dirty || !w.due.After(now):
			light = append(light, w)
		}
	}
	due = append(due, light...)
	return due[:min(len(due), roundKeys)], len(due) > roundKeys
}

// packMerge appends an item for merge.lua.
func packMerge(row []byte, index int64, c *engine.Charge, since int64, marks []algo.Mark) []byte {
	// What the nodes admit beyond a bucket's burst is owed, or each would get the
	// full rate. What is counted whatever the limit stops at the burst, as it does locally.
	var most int
	if c.Role == engine.Count || c.LookOnly {
		most = c.Limit.Capacity
	}
	row = pack(row, index, int64(c.Limit.Count), int64(most), since, int64(len(marks)))
	for _, m := range marks {
		row = pack(row, m.At, int64(m.N))
	}
	return row
}

// A delivery is a watch on its way to Redis.
type delivery struct {
	*watch
	counts int
}

// reconcile sends this node's counts, and takes in the fleet's. It reports whether more are due.
func (s *session) reconcile() (backlog bool) {
	s.absorb()
	due, backlog := s.dueWatches()
	if len(due) == 0 {
		return false
	}
	p, offset, sent := newPlan[delivery](s), s.clockOffset(), s.now()
	p.quotaMode = addOwn
	for _, w := range due {
		if w.offset != offset {
			w.since, w.offset = 0, offset
		}
		p.split()
		b, index := p.batchOf(w.subject)
		marks := w.unsent
		if w.counter.Periodic != nil { // it sends its whole count
			marks = nil
		}
		b.row = packMerge(b.row, index, new(w.counter.Charge(w.key)), w.since, marks)
		b.items, w.unsent = append(b.items, delivery{w, algo.Total(w.unsent)}), w.unsent[:0]
	}
	p.execute(s.scripts.merge, s.options.ConnWriteTimeout)
	s.absorb()
	for _, b := range p.batches {
		reply := b.reply
		for _, d := range b.items {
			if len(reply) == 0 {
				s.unsent(d.subject, d.counts+algo.Total(d.unsent))
				delete(s.watches, d.subject)
				continue
			}
			pairs := reply[1 : 1+reply[0]]
			reply = reply[1+len(pairs):]
			used, wait := d.counter.Merge(d.key, algo.View{Dump: pairs, Since: d.since, Unsent: d.unsent}, s.engine.Now().UnixNano(), offset)
			d.since = sent - maxLateness.Microseconds()
			s.schedule(d, used, wait)
		}
	}
	return backlog
}

// schedule decides when to read a key again, if at all. Without such reads, every
// node would admit one more request on an old count before it learnt better.
func (s *session) schedule(d delivery, used int, wait time.Duration) {
	now, burst := time.Now(), d.counter.Charge(d.key).Limit.Capacity
	left := idleReadGap * time.Duration(burst-used) / time.Duration(burst)
	// A full key is refused from memory, and needs no reading until it has quota again.
	d.due = now.Add(max(left, wait) - syncEvery)
	abandoned := d.counts == 0 && used <= d.used && now.Sub(d.counted) > idleReadGap/2 && wait == 0 && 2*used < burst
	d.used = used
	if len(d.unsent) == 0 && (s.strict || abandoned || d.due.Sub(d.counted) > watchFor || len(s.watches) > maxWatches/2) {
		delete(s.watches, d.subject)
	}
}
