package protect

// growthMemory is the seconds for which a backlog counts as growing after it was at its longest.
const growthMemory = 0.75

// A backlog follows the number of requests that wait or are in flight. A burst, or a
// client that waits for its answers, soon stops it from growing. A flood does not.
type backlog struct {
	// longest fades towards the present number.
	longest    float64
	at, grewAt int64
	// since is when it began to grow.
	since int64
	// answeredAt is the last answer. proven is how many requests were in flight beside the last that was on time.
	answeredAt int64
	proven     int
	// clearAt is the start of the latest request that was on time, and that a queue would have made late.
	clearAt int64
	// starts and ends sum the costs of the requests of about the second before countedAt.
	starts, ends float64
	countedAt    int64
}

// note takes in the number at an arrival.
func (b *backlog) note(now int64, n int) {
	length := float64(n)
	if b.longest = length + (b.longest-length)*fade(secondsBetween(b.at, now), doubtMemory/2); length > b.longest+0.5 {
		b.grow(now)
	}
	b.longest, b.at = max(b.longest, length), now
}

// refused takes in a request that would have made the backlog grow.
func (b *backlog) refused(now int64) { b.grow(now) }

func (b *backlog) grow(now int64) {
	if !b.growing(now) {
		b.since = now
	}
	b.grewAt = now
}

// growsOn reports whether it has been growing for longer than a slower dependency would explain.
func (b *backlog) growsOn(now int64) bool {
	return b.growing(now) && secondsBetween(b.since, now) > 2*patience
}

func (b *backlog) growing(now int64) bool { return secondsBetween(b.grewAt, now) < growthMemory }

// keepsUp reports whether the origin ends about as many requests as it is given.
func (b *backlog) keepsUp(now int64) bool {
	left := fade(secondsBetween(b.countedAt, now), 1)
	b.starts, b.ends, b.countedAt = b.starts*left, b.ends*left, now
	return b.ends > 0.6*b.starts && b.starts > 0.6*b.ends
}

// witnessCost is the least cost of a request that is taken to need a worker.
const witnessCost = 0.008

func (b *backlog) answered(now int64, f *flight, took float64, late bool) {
	b.ends += f.cost
	if b.answeredAt, b.proven = now, f.met; late || f.flow.baseline().samples == 0 { // beside a guess, a queue looks on time
		b.proven = 0
	} else if usual := f.flow.baseline(); usual.mean >= witnessCost && took < min(lateFactor*usual.high, 3*lateSlack) {
		b.clearAt = max(b.clearAt, f.began)
	}
}

// overtaken reports whether a request that began just after this one was on time, so that this one has probably not queued.
func (b *backlog) overtaken(f *flight) bool {
	return f.began <= b.clearAt && secondsBetween(f.began, b.clearAt) < 2*lateSlack
}
