package cluster

import "sync"

const (
	stripes = 64
	// stripeLength bounds the pending counts at 7 MiB, or 2.6 million keys a second.
	stripeLength = 2048
	// hints is how many keys of a stripe can find their line again.
	hints = 512
)

// pendingCounts takes counts off the request path for the price of a lock and,
// mostly, an addition.
type pendingCounts struct {
	stripes [stripes]stripe
	// Only drain uses these.
	spare []line
	first int
}

type stripe struct {
	mu    sync.Mutex
	lines []line
	// latest has, by hash, where a key's last line may be.
	latest [hints]uint16
}

// A line holds counts that fall on one mark: those from at, and before until.
type line struct {
	subject
	at, until int64
	n         int
}

// add reports whether there was room.
func (p *pendingCounts) add(of subject, hash uint64, now int64, n int) bool {
	s := &p.stripes[hash%stripes]
	hint := &s.latest[hash/stripes%hints]
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := int(*hint); i < len(s.lines) && now < s.lines[i].until && s.lines[i].subject == of {
		s.lines[i].n += n
		return true
	}
	if len(s.lines) == stripeLength {
		return false
	}
	*hint = uint16(len(s.lines))
	s.lines = append(s.lines, line{of, now, of.counter.Shared.MarkEnd(now), n})
	return true
}

// drain visits and drops all lines. It starts at another stripe each time, so
// that no key is always last when visit runs out of room.
func (p *pendingCounts) drain(visit func(line)) {
	p.first++
	for i := range stripes {
		p.spare = p.stripes[(p.first+i)%stripes].swap(p.spare[:0])
		for _, l := range p.spare {
			visit(l)
		}
	}
}

func (s *stripe) swap(empty []line) (lines []line) {
	s.mu.Lock()
	defer s.mu.Unlock()
	lines, s.lines = s.lines, empty
	return lines
}
