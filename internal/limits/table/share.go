package table

// Small keys are many and spread evenly, so an even share of memory serves every
// segment alike. Large blocks are few and fall unevenly. So that they do not
// evict each other while memory is free, their segment may borrow.
const (
	// LargeBlock is the size in bytes from which a block counts as large.
	LargeBlock = 512
	// maxLoan keeps an arena within what a slot's offset can reach.
	maxLoan = 512 << 10
	// All loans together take at most one part in loanShare of the table's memory.
	loanShare = 4
)

func (t *Table) available() int64 { return max(t.ceiling.Load()-t.reserved.Load(), 0) }

// share returns the bytes that each of the shard's segments may own, loans aside.
func (s *Shard) share() int {
	return int(min(max(s.table.available()-s.table.lent.Load(), 0)/Shards>>s.depth, maxSegment))
}

// allowance renews g's loan, and returns the bytes that it may own.
func (s *Shard) allowance(g *segment, p *survivors, d demand) int {
	t, large := s.table, 0
	if d.block >= LargeBlock {
		large = d.block
	}
	for i := 0; i < len(p.entries) && p.blockBytes >= LargeBlock; i++ {
		if size := p.entries[i].blockSize(); size >= LargeBlock {
			large += size
		}
	}
	if large == 0 && g.loan == 0 {
		return s.share()
	}
	// Large blocks, with the room that they need to grow, borrow what exceeds half of the share.
	wanted := int64(min(large+large/4-s.share()/2, maxLoan))
	free, lendable := max(t.available()-t.bytes.Load(), 0), t.available()/loanShare-t.lent.Load()
	loan := int(max(min(wanted, int64(g.loan)+min(free, lendable)), 0))
	t.lent.Add(int64(loan - g.loan))
	g.loan = loan
	return s.share() + loan
}
