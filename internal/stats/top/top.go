// Package top finds the busiest keys of the last minute or two in fixed memory.
//
// It is the Space-Saving algorithm over a sample. Up to about a thousand events
// a second the sample is everything, and counts are exact or, for a key that
// replaced another, low. Beyond that it thins out, so that a flood costs no
// more than that, and counts are estimates.
package top

import (
	"bytes"
	"cmp"
	"math"
	"math/bits"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ccguard/ccguard/internal/requests/key"
)

const (
	// size guarantees an entry to any key with over 1/128 of the events.
	size = 128
	// samplesPerSecond is the sample's size from which it starts to thin out.
	samplesPerSecond = 1024
	// Counts cover the current period and the one before.
	period = int64(time.Minute)
	// textBytes is how much of a path or user agent is kept.
	textBytes = 127
)

// Entry is a busy key, with its latest sampled request.
type Entry struct {
	Key   key.Key
	Count uint64
	// Path and UserAgent are the client's own text, cut to 127 bytes.
	Path, UserAgent string
}

// Tracker is safe for concurrent use. The zero value is ready.
type Tracker struct {
	// One event in 1<<thinning is sampled.
	thinning atomic.Uint32
	_        [60]byte // every event reads that, so it has a cache line to itself

	mu      sync.Mutex
	second  int64 // when the current second began
	seen    uint64
	epoch   int64
	entries []entry
	texts   [][2]text // apart from entries, which are scanned
	// tags has a byte of the hash of each entry's key.
	tags [size]byte
	seed key.Seed
	// No entry weighs less than least, and those before next weigh more.
	least uint64
	next  int
}

type entry struct {
	key key.Key
	// weight is the counts plus the weight of the entry that it replaced.
	weight, current, previous uint64
}

type text struct {
	n     uint8
	bytes [textBytes]byte
}

func (t *text) set(s string) { t.n = uint8(copy(t.bytes[:], s)) }

func (t *text) String() string { return string(t.bytes[:t.n]) }

// Wants reports whether the event with the given serial number belongs to the sample.
func (t *Tracker) Wants(serial uint64) bool {
	// Multiples of the golden ratio spread evenly, yet fall in step with no traffic pattern.
	return serial*0x9e3779b97f4a7c15 <= math.MaxUint64>>(t.thinning.Load()&63)
}

// Add notes an event that the tracker wants.
func (t *Tracker) Add(now int64, k key.Key, path, userAgent string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	weight := uint64(1) << t.thinning.Load()
	t.advance(now)
	if t.seen += weight; t.seen >= weight*(2*samplesPerSecond+1) {
		t.thinning.Add(1)
	}
	i := t.find(k)
	t.entries[i].weight += weight
	t.entries[i].current += weight
	t.texts[i][0].set(path)
	t.texts[i][1].set(userAgent)
}

// find returns the index of k's entry, replacing a lightest one if it has none.
func (t *Tracker) find(k key.Key) int {
	if t.entries == nil {
		t.entries, t.texts, t.seed = make([]entry, size), make([][2]text, size), key.NewSeed()
	}
	tag := byte(t.seed.Hash(k))
	for i := 0; ; i++ {
		skipped := bytes.IndexByte(t.tags[i:], tag)
		if skipped < 0 {
			break
		}
		if i += skipped; t.entries[i].key == k {
			return i
		}
	}
	i := t.lightest()
	t.entries[i], t.tags[i] = entry{key: k, weight: t.entries[i].weight}, tag
	return i
}

// lightest goes on from the last one. Within a period weights only rise, so none before it can be as light.
func (t *Tracker) lightest() int {
	for {
		for ; t.next < size; t.next++ {
			if t.entries[t.next].weight <= t.least {
				return t.next
			}
		}
		t.next, t.least = 0, math.MaxUint64
		for i := range t.entries {
			t.least = min(t.least, t.entries[i].weight)
		}
	}
}

// Advance lets time pass, so that the sample thickens again after a flood.
func (t *Tracker) Advance(now int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.advance(now)
}

func (t *Tracker) advance(now int64) {
	if seconds := (now - t.second) / int64(time.Second); seconds > 0 {
		t.thinning.Store(uint32(bits.Len64(t.seen / uint64(seconds) / samplesPerSecond)))
		t.second, t.seen = now, 0
	}
	for t.epoch = max(t.epoch, now/period-2); t.epoch < now/period; t.epoch++ {
		t.least, t.next = 0, 0
		for i := range t.entries {
			e := &t.entries[i]
			e.weight, e.current, e.previous = e.current, 0, e.current
		}
	}
}

// Top returns the n busiest keys, busiest first.
func (t *Tracker) Top(now int64, n int) []Entry {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.advance(now)
	var top []Entry
	for i, e := range t.entries {
		if count := e.current + e.previous; count > 0 {
			top = append(top, Entry{e.key, count, t.texts[i][0].String(), t.texts[i][1].String()})
		}
	}
	slices.SortStableFunc(top, func(a, b Entry) int { return cmp.Compare(b.Count, a.Count) })
	return top[:min(max(n, 0), len(top))]
}
