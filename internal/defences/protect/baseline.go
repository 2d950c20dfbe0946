package protect

const (
	// A request is late past lateFactor times the high end of its baseline, plus
	// lateSlack for the noise of networks and schedulers.
	lateFactor, lateSlack = 1.5, 0.05
	// A baseline is a mean of about so many samples. Until it has them, it allows more.
	baselineSamples = 16
	// With each sample the high end rises by at most highRise, or falls by highFall.
	// So about one request in thirty is above it, however much their times vary.
	highRise, highFall = 3, 0.97
	// longRequest is the time past which a request may be waiting for an event, and not working.
	longRequest = 2
	// leastCost keeps a cached answer from costing nothing.
	leastCost = 0.0005
)

// A baseline is how long some requests take when they do not queue, in seconds.
type baseline struct {
	mean, high float64
	// failures is the share of them that fail all the same.
	failures float64
	// samples stops at baselineSamples. With none, mean is a guess, or 0.
	samples int
}

func (b *baseline) lateAfter() float64 {
	doubt := 1 + 1/float64(1+b.samples)
	return lateFactor*doubt*b.high + lateSlack
}

func (b *baseline) long() bool { return b.high > longRequest }

// learn takes in the time of a request that did not queue.
func (b *baseline) learn(took float64) {
	switch took = max(took, leastCost); {
	case b.samples == 0:
		b.high = took
	case took < b.high/8: // the high end may have been learnt in a queue
		b.high *= highFall * highFall * highFall
	case took < b.high:
		b.high = max(took, b.high*highFall)
	case b.samples < baselineSamples:
		b.high = took
	default:
		took = min(took, highRise*b.high)
		b.high = took
	}
	b.samples = min(b.samples+1, baselineSamples)
	b.mean += (took - b.mean) / float64(b.samples)
}

// guess takes in the time of a request that may have queued, which is only an upper bound.
func (b *baseline) guess(took float64) {
	if took = max(took, leastCost); b.samples == 0 && (b.mean == 0 || took < b.mean) {
		b.mean, b.high = took, took
	}
}

// outcome takes in whether a request that did not queue failed.
func (b *baseline) outcome(failed bool) {
	if b.failures -= b.failures / baselineSamples; failed {
		b.failures += 1.0 / baselineSamples
	}
}
