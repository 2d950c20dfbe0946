package accesslog

import (
	"errors"
	"fmt"
	"io"
	"slices"
)

// maxProblems is how many unreadable lines are named.
const maxProblems = 5

// Stats describes what has been read.
type Stats struct {
	Formats  []Format `json:"formats"`
	Requests int64    `json:"requests"`
	// Other counts lines that are about something else than an HTTP request.
	Other      int64 `json:"other_lines"`
	Unreadable int64 `json:"unreadable_lines"`
	// Problems are the first few unreadable lines.
	Problems []Problem `json:"first_unreadable"`
	// Late counts requests that came too late to be put in their place.
	Late int64 `json:"late_lines"`
	// Misread says why the lines may not mean what they were read as.
	Misread []string `json:"layout_warnings,omitempty"`

	doubts doubts
}

// Problem is an unreadable line.
type Problem struct {
	File   string `json:"file"`
	Line   int    `json:"line"`
	Reason string `json:"reason"`
}

func (s *Stats) add(f Format) {
	if s.Requests++; !slices.Contains(s.Formats, f) {
		s.Formats = append(s.Formats, f)
	}
}

func (s *Stats) unreadable(p Problem) {
	if s.Unreadable++; len(s.Problems) < maxProblems {
		s.Problems = append(s.Problems, p)
	}
}

// Warnings returns a sentence for each way in which the logs were not read in full.
func (s *Stats) Warnings() []string {
	warnings := slices.Clone(s.Misread)
	if s.Unreadable > 0 {
		warnings = append(warnings, fmt.Sprintf("Unreadable lines, left out: %d.", s.Unreadable))
	}
	for _, p := range s.Problems {
		warnings = append(warnings, fmt.Sprintf("%s line %d: %s.", Printable(p.File), p.Line, p.Reason))
	}
	if s.Unreadable > 1 && 100*s.Unreadable > s.Requests {
		warnings = append(warnings, "Those lines may have another layout. "+layoutAdvice)
	}
	if s.Late > 0 {
		warnings = append(warnings, fmt.Sprintf("Lines too far out of order, taken as arriving with the lines around them: %d.", s.Late))
	}
	return warnings
}

// Read calls visit with each request of the sources, merged in order of
// arrival. Requests with equal times keep the order of their lines, and Time
// never decreases. The Entry is reused after the call.
//
// It is an error if the sources hold no request at all.
func Read(sources []Source, visit func(*Entry) error) (Stats, error) {
	stats := Stats{Problems: []Problem{}}
	var cursors []*cursor
	for i, s := range sources {
		l, err := newLines(s)
		if err != nil {
			return stats, fmt.Errorf("%s: %w", s.Name, err)
		}
		c := &cursor{lines: l, parser: parser{layout: s.Layout}, name: s.Name, index: i}
		if err := c.advance(&stats); err == nil {
			cursors = append(cursors, c)
		} else if !errors.Is(err, io.EOF) {
			return stats, err
		}
	}
	if len(cursors) == 0 {
		return stats, fmt.Errorf("no request in the input; %s", formatAdvice)
	}

	// Stable, so that of two logs that meet within a second the older ends first.
	slices.SortStableFunc(cursors, byWritten)
	order := sorter{sources: sources, visit: visit}
	for len(cursors) > 0 {
		c := cursors[0]
		if err := order.add(&c.head, c.size); err != nil {
			return stats, err
		}
		if err := c.advance(&stats); errors.Is(err, io.EOF) {
			cursors = cursors[1:]
		} else if err != nil {
			return stats, err
		}
		for i := 1; i < len(cursors) && byWritten(cursors[i-1], cursors[i]) > 0; i++ {
			cursors[i-1], cursors[i] = cursors[i], cursors[i-1]
		}
	}
	err := order.flush()
	stats.Late, stats.Misread, stats.doubts = order.tooLate, stats.doubts.warnings(stats.Requests), doubts{}
	return stats, err
}

func byWritten(a, b *cursor) int { return a.head.written().Compare(b.head.written()) }
