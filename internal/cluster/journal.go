package cluster

import (
	"sync"
	"time"
)

const (
	stripes = 64
	// stripeLength bounds the journal at 6 MiB, or 2.6 million keys' counts a second.
	stripeLength = 2048
	// instant is how close in time two counts of a subject must be to share a line.
	instant = int64(100 * time.Microsecond)
)

// A journal takes counts off the request path for the price of a lock and an append.
type journal struct {
	stripes [stripes]struct {
		mu    sync.Mutex
		lines []line
		_     [32]byte // fills the cache line
	}
	// Only drain uses these.
	spare []line
	first int
}

type line struct {
	subject
	at int64
	n  int
}

// add reports whether there was room.
func (j *journal) add(of subject, hash uint64, now int64, n int) (ok bool) {
	s := &j.stripes[hash%stripes]
	s.mu.Lock()
	if last := len(s.lines) - 1; last >= 0 && now-s.lines[last].at < instant && s.lines[last].subject == of {
		s.lines[last].n += n
		ok = true
	} else if ok = len(s.lines) < stripeLength; ok {
		s.lines = append(s.lines, line{of, now, n})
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
