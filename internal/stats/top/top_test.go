package top

import (
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"
)

const start = int64(1_900_000_020 * time.Second) // a whole minute

func add(t *Table, now int64, value string, c Counts, n uint64) {
	var text Text
	text.Set(value)
	t.Add(now, &text, &c, n)
}

func countsOf(t *Table, now int64) map[string]Counts {
	counts := map[string]Counts{}
	for _, e := range t.Entries(now) {
		counts[e.Value] = e.Counts
	}
	return counts
}

func TestFewValuesAreCountedExactlyForTwoPeriods(t *testing.T) {
	var table Table
	value := func(i int) string { return strconv.Itoa(i) + strings.Repeat("x", 1000) }
	for i := range Size {
		for range i + 1 {
			add(&table, start, value(i), Counts{Requests: 1}, 1)
		}
	}
	counts := countsOf(&table, start+2*period-1)
	for i := range Size {
		if got := counts[value(i)[:TextBytes]].Requests; got != uint64(i+1) {
			t.Fatalf("value %d has %d requests", i, got)
		}
	}
	if later, total := table.Entries(start+2*period), table.Total(start+2*period); len(later) != 0 || total != (Counts{}) {
		t.Errorf("later there are %d entries, of %+v", len(later), total)
	}
}

func TestRareValuesStayIfTheyHaveTheRefusalsOrTheTime(t *testing.T) {
	var table Table
	const events = 90_000 // in a minute and a half
	for i := range int64(events) {
		now := start + i*int64(time.Millisecond)
		add(&table, now, strconv.FormatInt(i, 10), Counts{Requests: 1, OriginTime: time.Millisecond}, 1)
		if i%1000 == 999 {
			add(&table, now, "refused", Counts{Requests: 1, Refused: 1}, 1)
			add(&table, now, "costly", Counts{Requests: 1, OriginTime: 200 * time.Millisecond}, 1)
		}
	}
	counts := countsOf(&table, start+events*int64(time.Millisecond))
	if counts["refused"].Refused != 90 || counts["costly"].OriginTime != 18*time.Second || len(counts) > Size {
		t.Errorf("got %+v and %+v among %d", counts["refused"], counts["costly"], len(counts))
	}
}

func TestAFloodIsSampledAndItsHeavyValuesAreFound(t *testing.T) {
	var table Table
	var sampler Sampler
	const events = 1_000_000 // in ten seconds
	random, sampled := rand.New(rand.NewPCG(3, 4)), 0
	for i := range events {
		value := 100 + i
		if n := random.IntN(10); n < 3 {
			value = n
		}
		if now := start + int64(i)*int64(10*time.Microsecond); sampler.Wants(uint64(i)) {
			add(&table, now, strconv.Itoa(value), Counts{Requests: 1}, sampler.Take(now))
			sampled++
		}
	}
	counts := countsOf(&table, start+int64(10*time.Second))
	for _, value := range []string{"0", "1", "2"} {
		if n := counts[value].Requests; n < events/10*85/100 || n > events/10*115/100 {
			t.Errorf("%s has %d, want about %d", value, n, events/10)
		}
	}
	if sampled > 20*samplesPerSecond {
		t.Errorf("%d events were sampled", sampled)
	}
}

func TestASparseSampleTakesABurstWholeAndSteadyTrafficThinly(t *testing.T) {
	s := Sampler{Sparse: true}
	var serial uint64
	play := func(from, seconds, rate int64) (taken, estimate uint64) {
		for i := range seconds * rate {
			now := from*int64(time.Second) + i*int64(time.Second)/rate
			if serial++; s.Wants(serial) {
				taken, estimate = taken+1, estimate+s.Take(now)
			}
		}
		return taken, estimate
	}
	if taken, _ := play(1, 5, 500); taken != 2500 {
		t.Errorf("%d of a burst of 2500 were taken", taken)
	}
	play(6, 60, 500)
	if taken, estimate := play(66, 60, 500); taken > 60*2*sparsePerSecond || estimate < 29_000 || estimate > 31_000 {
		t.Errorf("%d of 30,000 were taken, and stood for %d", taken, estimate)
	}
	play(126, 10, 20)
	if taken, _ := play(136, 60, 20); taken != 1200 {
		t.Errorf("%d of a quiet site's 1200 were taken", taken)
	}
}
