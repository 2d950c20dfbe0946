// Package history keeps counts of the recent past, for a chart. Times are Unix nanoseconds.
package history

import (
	"slices"
	"time"
)

// Counts are the requests of some time, and the origin's answers.
type Counts struct {
	Admitted, Refused       uint64
	Responses, ServerErrors uint64
	UnderAttack             bool
}

// Add adds other.
func (c *Counts) Add(other Counts) {
	*c = Counts{
		c.Admitted + other.Admitted, c.Refused + other.Refused, c.Responses + other.Responses, c.ServerErrors + other.ServerErrors,
		c.UnderAttack || other.UnderAttack,
	}
}

// Since returns what has been added to earlier. A count that has fallen gives 0.
func (c Counts) Since(earlier Counts) Counts {
	rise := func(from, to uint64) uint64 { return to - min(from, to) }
	return Counts{
		rise(earlier.Admitted, c.Admitted), rise(earlier.Refused, c.Refused),
		rise(earlier.Responses, c.Responses), rise(earlier.ServerErrors, c.ServerErrors), c.UnderAttack,
	}
}

// Span is how far back a chart goes.
type Span uint8

// The spans.
const (
	Hour Span = iota
	Day
	spans
)

// steps is the points of a span, about as many as a phone has pixels across.
const steps = 360

// Step returns the time that one point stands for.
func (s Span) Step() time.Duration {
	return [spans]time.Duration{Hour: time.Hour / steps, Day: 24 * time.Hour / steps}[s]
}

// Point is the counts of Length from Start on. The first and last of a chart may be shorter than a step.
type Point struct {
	Start  int64
	Length time.Duration
	Counts
}

// Series is the past of one subject. It keeps only the steps in which something
// happened. The zero value is ready. It is not safe for concurrent use.
type Series struct {
	buckets [spans][]bucket
}

type bucket struct {
	step int64
	Counts
}

// Add counts what happened at a moment that is no earlier than the last.
func (s *Series) Add(at int64, c Counts) {
	for span := range spans {
		step, kept := at/int64(span.Step()), s.buckets[span]
		if len(kept) > 0 && kept[0].step <= step-steps {
			kept = slices.DeleteFunc(kept, func(b bucket) bool { return b.step <= step-steps })
		}
		if c != (Counts{}) {
			if len(kept) == 0 || kept[len(kept)-1].step < step {
				kept = append(kept, bucket{step: step})
			}
			kept[len(kept)-1].Add(c)
		}
		s.buckets[span] = kept
	}
}

// Points returns each step of the span that ends now, but none before began.
func (s *Series) Points(span Span, began, now int64) (points []Point) {
	length, kept := int64(span.Step()), s.buckets[span]
	for step := max(now/length-steps+1, began/length); step <= now/length; step++ {
		start := max(step*length, began)
		point := Point{Start: start, Length: time.Duration(min((step+1)*length, now) - start)}
		for ; len(kept) > 0 && kept[0].step <= step; kept = kept[1:] {
			if kept[0].step == step {
				point.Counts = kept[0].Counts
			}
		}
		points = append(points, point)
	}
	return points
}
