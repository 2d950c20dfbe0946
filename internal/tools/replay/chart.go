package replay

import (
	"fmt"
	"math"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/ccguard/ccguard/internal/language/config"
)

// maxTimeLabels fit under the chart on a phone.
const maxTimeLabels = 6

// chart is a timeline laid out in percentages of its plot.
type chart struct {
	Step    string
	Columns []column
	Levels  []label
	Times   []label
}

// column is one step. Its heights are stacked from the bottom in this order.
type column struct {
	Admitted, Shadowed, Refused float64
	Caption                     string
}

type label struct {
	At   float64
	Text string
}

// newChart draws the timeline of the first rule file, or of the other.
func newChart(t Timeline, other bool) chart {
	step := time.Duration(t.StepSeconds) * time.Second
	c := chart{Step: config.Duration(step).String()}
	var peak int64
	for _, s := range t.Steps {
		peak = max(peak, s.Requests)
	}
	unit := gridUnit(peak)
	top := (peak + unit - 1) / unit * unit
	height := func(n int64) float64 { return math.Round(1e4*float64(n)/float64(top)) / 100 }
	for level := int64(0); level <= top; level += unit {
		c.Levels = append(c.Levels, label{height(level), humanize.Comma(level)})
	}

	every, layout := timeLabels(step * time.Duration(len(t.Steps)))
	for i, s := range t.Steps {
		if other {
			s.Refused, s.Shadowed = s.RefusedByOther, s.ShadowedByOther
		}
		at := t.at(i)
		caption := fmt.Sprintf("%s\n%s requests\n%s refused", at.Format(time.DateTime), humanize.Comma(s.Requests), humanize.Comma(s.Refused))
		if s.Shadowed > 0 {
			caption += "\n" + humanize.Comma(s.Shadowed) + " in shadow"
		}
		c.Columns = append(c.Columns, column{height(s.Requests - s.Refused - s.Shadowed), height(s.Shadowed), height(s.Refused), caption})
		if at.Sub(at.Truncate(every)) < step {
			c.Times = append(c.Times, label{math.Round(1e4*float64(i)/float64(len(t.Steps))) / 100, at.Format(layout)})
		}
	}
	return c
}

// gridUnit returns the smallest of 1, 2, 5, 10… of which five reach the peak.
func gridUnit(peak int64) int64 {
	for power := int64(1); ; power *= 10 {
		for _, digit := range [...]int64{1, 2, 5} {
			if 5*digit*power >= peak {
				return digit * power
			}
		}
	}
}

// timeLabels returns a round distance between labels, and how to write them.
func timeLabels(span time.Duration) (every time.Duration, layout string) {
	const day = 24 * time.Hour
	for _, every := range [...]time.Duration{
		time.Second, 2 * time.Second, 5 * time.Second, 10 * time.Second, 30 * time.Second,
		time.Minute, 2 * time.Minute, 5 * time.Minute, 10 * time.Minute, 30 * time.Minute,
		time.Hour, 2 * time.Hour, 3 * time.Hour, 6 * time.Hour, 12 * time.Hour,
	} {
		switch {
		case span > maxTimeLabels*every:
		case every < time.Minute:
			return every, time.TimeOnly
		case span <= day:
			return every, "15:04"
		default:
			return every, "Mon 15:04"
		}
	}
	return (span / maxTimeLabels).Truncate(day) + day, time.DateOnly
}
