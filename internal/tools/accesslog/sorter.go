package accesslog

import (
	"fmt"
	"time"
	"unsafe"

	"github.com/ccguard/ccguard/internal/tools/timeheap"
)

const (
	// lateness is how long a request waits, in log time, for earlier ones that
	// are logged after it. A line is written when its response ends, so this is
	// about the longest ordinary response.
	lateness = time.Minute
	// minWaiting is the bytes of requests that wait however old they are, which
	// sorts a quiet log much further than lateness.
	minWaiting = 4 << 20
	// maxWaiting bounds those bytes. It shortens lateness in logs of more than
	// about 1,000 requests a second.
	maxWaiting = 32 << 20
	// headerOverhead is about what a map spends on one header.
	headerOverhead = 96
	// maxBehind is how many requests in a row may have been written long before
	// those handed on. Past it the log is out of order as a whole, as when rotated
	// files are joined newest first, and every verdict would be wrong.
	maxBehind = 1000
)

// sorter puts nearly ordered requests in order, in bounded memory.
type sorter struct {
	sources []Source
	visit   func(*Entry) error
	waiting timeheap.Heap[waiter]
	bytes   int
	// visited is the last request handed on.
	visited waiter
	tooLate int64
	// behind counts toward maxBehind, from line behindFrom.
	behind, behindFrom int
}

type waiter struct {
	Entry
	bytes int
}

// add takes a request whose line had the given length, and hands on those that
// have waited long enough. It goes by this request's time and not by the
// greatest so far, so that one wrong date does not end the sorting.
func (s *sorter) add(e *Entry, length int) error {
	w := waiter{*e, int(unsafe.Sizeof(*e)) + length + len(e.headers)*headerOverhead}
	s.waiting.Add(e.Time.UnixNano(), w)
	s.bytes += w.bytes
	ripe := e.written().UnixNano() - int64(lateness) - 1
	for s.bytes > maxWaiting || s.bytes > minWaiting && s.waiting.Due(ripe) {
		if err := s.handOn(); err != nil {
			return err
		}
	}
	return nil
}

func (s *sorter) flush() error {
	for s.waiting.Len() > 0 {
		if err := s.handOn(); err != nil {
			return err
		}
	}
	return nil
}

func (s *sorter) handOn() error {
	reached := s.visited.Time
	_, s.visited = s.waiting.Take()
	s.bytes -= s.visited.bytes
	e := &s.visited.Entry
	if !e.Time.Before(reached) {
		s.behind = 0
		return s.visit(e)
	}
	if reached.Sub(e.written()) > lateness {
		if s.behind++; s.behind == 1 {
			s.behindFrom = e.Line
		}
		if s.behind == maxBehind {
			return fmt.Errorf("%s:%d: time goes back from %s and stays there; give each log as an argument of its own, in any order, instead of joining them",
				s.sources[e.Source].Name, s.behindFrom, reached.Format(time.RFC3339))
		}
	}
	e.Time = reached
	s.tooLate++
	return s.visit(e)
}
