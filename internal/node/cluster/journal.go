package cluster

import "sync"

const (
	stripes = 64
	// stripeLength bounds the journal at 7 MiB, or 2.6 million keys a second.
	stripeLength = 2048
	// hints is how many keys of a stripe can find their line again.
	hints = 512
)

// A journal takes counts off the request path for the price of a lock and,
// mostly, an addition.
type journal struct {
	stripes [stripes]struct {
		mu    sync.Mutex
		lines []line
		// latest has, by hash, where a key's last line may be.
		latest [hints]uint16
	}
	// Only drain uses these.
	spare []line
	first int
}

// A line holds counts that fall on one mark: those from at, and before until.
type line struct {
	subject
	at, until int64
	n         int
}

// add reports whether there was room.
func (j *journal) add(of subject, hash uint64, now int64, n int) (ok bool) {
	s := &j.stripes[hash%stripes]
	hint := &s.latest[hash/stripes%hints]
	s.mu.Lock()
	if i := int(*hint); i < len(s.lines) && now < s.lines[i].until && s.lines[i].subject == of {
		s.lines[i].n += n
		ok = true
	} else if ok = len(s.lines) < stripeLength; ok {
		*hint = uint16(len(s.lines))
		s.lines = append(s.lines, line{of, now, of.counter.MarkEnd(now), n})
	}
	s.mu.Unlock()
	return ok
}

// drain empties the journal. It starts at another stripe each time, so that no
// key is always last when visit runs out of room.
func (j *journal) drain(visit func(line)) {
	j.first++
	for i := range stripes {
		s := &j.stripes[(j.first+i)%stripes]
		s.mu.Lock()
		j.spare, s.lines = s.lines, j.spare[:0]
		s.mu.Unlock()
		for _, l := range j.spare {
			visit(l)
		}
	}
}
