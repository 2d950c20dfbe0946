package protect

// A stall is what a request in flight waits for, other than the origin.
type stall uint8

const (
	working stall = iota
	// sending waits for the client's body, so the origin's work is yet to come.
	sending
	// reading waits for the client to take the response.
	reading
	// idle has lasted too long to be work.
	idle
)

// A flight is one request at the origin.
type flight struct {
	Receipt
	flow *flow
	// pace is nil unless the client is served by this process.
	pace Pace
	// at is its index in inflight.live.
	at int

	cost, lateAfter float64 // lateAfter is 0 if the cost is a guess
	// charged is what its client has paid, and reserve is 1 + the index of the reserve that has, or 0.
	charged float64
	reserve uint8
	// met is how many others the origin was working on at its start.
	met int
	// began is when the origin had all of it, and waited the seconds since that its client has taken.
	began  int64
	waited float64
	// expires, unless 0, ends a flight that nothing else will: an abandoned one, or a remote one without news.
	expires int64
	// heardAt is the last news of a remote one, or 0.
	heardAt int64

	stall stall
	// free means that it is taken to wait for an event, and so counts against no limit.
	free, remote, judged, overtaken bool
}

// inflight is the one record of an origin's requests in flight. A flight is found by
// its slot, and told from earlier ones there by its serial.
type inflight struct {
	slots  []flight
	vacant []uint32
	live   []uint32
	serial uint32
	counts
	// stalled is those that wait for their client.
	stalled level

	// delay is about the seconds for which requests queued at the origin in the last whole sweep.
	delay float64
	// The sweep in progress has reached cursor, and has summed so much.
	cursor         int
	excess, summed float64
}

// counts are sums over the flights.
type counts struct {
	// total is all but the stalled, and working those of them that are not free.
	total, working int
	// bulk counts against the limit, and sparse against each rank's burst.
	bulk, sparse byRank
	// cost and squares are sums over the costs of the working.
	cost, squares float64
}

type byRank struct {
	of  [Ranks]int
	all int
}

func (b *byRank) add(rank Rank, n int) { b.of[rank], b.all = b.of[rank]+n, b.all+n }

// count adds a flight to the counts, or with -1 takes it out.
func (in *inflight) count(f *flight, n int) {
	switch f.stall {
	case sending, reading:
		in.stalled.count += n
	default:
		in.total += n
	}
	if f.free || f.stall == idle {
		return
	}
	if f.stall == working {
		in.working += n
		in.cost, in.squares = in.cost+float64(n)*f.cost, in.squares+float64(n)*f.cost*f.cost
	}
	if f.bulk {
		in.bulk.add(f.rank, n)
	} else {
		in.sparse.add(f.rank, n)
	}
}

// start returns a zero flight, which the caller fills in and then counts.
func (in *inflight) start() *flight {
	slot := uint32(len(in.slots))
	if last := len(in.vacant) - 1; last >= 0 {
		slot, in.vacant = in.vacant[last], in.vacant[:last]
	} else {
		in.slots = append(in.slots, flight{})
	}
	in.serial = max(in.serial+1, 1)
	f := &in.slots[slot]
	f.slot, f.serial, f.at, in.live = slot, in.serial, len(in.live), append(in.live, slot)
	return f
}

// find returns nil if the flight has ended.
func (in *inflight) find(slot, serial uint32) *flight {
	if serial == 0 || int(slot) >= len(in.slots) || in.slots[slot].serial != serial {
		return nil
	}
	return &in.slots[slot]
}

// change applies an edit that may alter how a flight counts.
func (in *inflight) change(f *flight, s stall, free bool) {
	in.count(f, -1)
	f.stall, f.free = s, free
	in.count(f, 1)
}

func (in *inflight) makeBulk(f *flight) {
	in.count(f, -1)
	f.bulk = true
	in.count(f, 1)
}

func (in *inflight) end(f *flight) {
	in.count(f, -1)
	last := in.live[len(in.live)-1]
	in.live[f.at], in.slots[last].at = last, f.at
	in.live, in.vacant = in.live[:len(in.live)-1], append(in.vacant, f.slot)
	if *f = (flight{}); in.working == 0 {
		in.cost, in.squares = 0, 0 // rounding errors
	}
}

// sweepSize bounds the work of a tick, however many requests are in flight.
const sweepSize = 128

// sweep visits the next flights. The visitor may end the one that it is given.
func (in *inflight) sweep(visit func(*flight)) {
	for n := 0; n < sweepSize && in.cursor < len(in.live); n++ {
		f := &in.slots[in.live[in.cursor]]
		if visit(f); f.serial != 0 {
			in.cursor++
		}
	}
	if in.cursor >= len(in.live) {
		// The requests in a queue are on average half way through it.
		in.delay = 2 * in.excess / max(in.summed, 1)
		in.cursor, in.excess, in.summed = 0, 0, 0
	}
}

// noteExcess takes in by how long a swept flight has outlasted its baseline.
func (in *inflight) noteExcess(seconds float64) {
	in.excess, in.summed = in.excess+min(max(seconds, 0), patience), in.summed+1
}
