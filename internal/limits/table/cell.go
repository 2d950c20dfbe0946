package table

// Cell is one key's state while its shard is locked. Its Block may be changed
// in place; everything else changes through its methods.
type Cell struct {
	State
	// Found reports whether the key has state.
	Found bool

	shard   *Shard
	segment *segment
	id      uint64
	at      int // the slot, or where it would go
}

// Set makes the state two words.
func (c *Cell) Set(time, data uint32) {
	if !c.Found {
		c.insert()
	}
	c.segment.slots[c.at] = slot{c.id, time, data}
	c.State = State{Time: time, Data: data}
}

// SetWord makes the state one number, which State.Word returns.
func (c *Cell) SetWord(w int64) { c.Set(uint32(w>>32), uint32(w)) }

// SetTime changes Time and keeps the rest. The key must have state.
func (c *Cell) SetTime(time uint32) {
	c.segment.slots[c.at].time = time
	c.Time = time
}

// Spill makes the state Time and a zeroed Block of at least size bytes. The
// former Block stays readable until the shard is unlocked.
func (c *Cell) Spill(time uint32, size int) {
	size = roundBlock(size)
	g := c.segment
	if cap(g.arena)-len(g.arena) < size || !c.Found && !g.open(c.at, c.id) {
		c.Clear()
		c.makeRoom(size)
	}
	offset := len(g.arena)
	g.arena = g.arena[:offset+size]
	g.slots[c.at] = slot{c.id | spilled, time, blockRef(offset, size)}
	c.State, c.Found = State{Time: time, Block: g.arena[offset:]}, true
}

// Clear forgets the key.
func (c *Cell) Clear() {
	if c.Found {
		c.segment.remove(c.at, c.shard.depth)
		c.State, c.Found = State{}, false
	}
}

func (c *Cell) insert() {
	if !c.segment.open(c.at, c.id) {
		c.makeRoom(0)
	}
	c.Found = true
}

// makeRoom opens a slot for an absent key, and leaves room for a block.
func (c *Cell) makeRoom(block int) {
	c.shard.rebuild(c.segment, demand{slots: 1, block: block})
	c.at = c.segment.seek(c.id, c.shard.depth)
	c.segment.open(c.at, c.id)
}
