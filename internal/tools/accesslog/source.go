package accesslog

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/gzip"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxLine is the longest line that is read, in bytes. It is the default limit
// of Go servers on all of a request's headers.
const maxLine = 1 << 20

// Source is a log, plain or gzipped.
type Source struct {
	// Name appears in messages.
	Name string
	io.Reader
	// Layout is that of every line, or nil.
	Layout *Layout
}

// lines splits a source at LF, CRLF and CR.
type lines struct {
	scanner *bufio.Scanner
	// tooLong is set once the start of the current line has been dropped.
	tooLong bool
}

func newLines(r io.Reader) (*lines, error) {
	raw := bufio.NewReaderSize(r, 32<<10)
	r = raw
	// A read error comes back at the next read.
	if magic, _ := raw.Peek(2); string(magic) == "\x1f\x8b" {
		var err error
		if r, err = gzip.NewReader(raw); err != nil {
			return nil, err
		}
	}
	l := &lines{scanner: bufio.NewScanner(transform.NewReader(r, unicode.BOMOverride(transform.Nop)))}
	l.scanner.Buffer(nil, 2*maxLine)
	l.scanner.Split(l.split)
	return l, nil
}

func (l *lines) split(data []byte, atEOF bool) (advance int, line []byte, err error) {
	advance, line, _ = bufio.ScanLines(data, atEOF)
	if advance == 0 {
		// A final CR may be half of a CRLF.
		line = bytes.TrimSuffix(data, []byte("\r"))
	}
	switch cr := bytes.IndexByte(line, '\r'); {
	case cr >= 0:
		return cr + 1, line[:cr], nil
	case advance > 0:
		return advance, line, nil
	case len(line) > maxLine:
		// One byte stays, so that the end of the file still ends a line.
		l.tooLong = true
		return len(line) - 1, nil, nil
	}
	return 0, nil, nil
}

// next returns a trimmed line that is valid until the next call, errTooLong in
// place of one past the limit, or io.EOF.
func (l *lines) next() ([]byte, error) {
	l.tooLong = false
	switch {
	case !l.scanner.Scan():
		return nil, cmp.Or(l.scanner.Err(), io.EOF)
	case l.tooLong || len(l.scanner.Bytes()) > maxLine:
		return nil, errTooLong
	}
	return bytes.TrimSpace(l.scanner.Bytes()), nil
}

// CountLines returns the number of the last line of a log.
func CountLines(s Source) (int, error) {
	l, err := newLines(s)
	n := -1
	for ; err == nil || errors.Is(err, errTooLong); n++ {
		_, err = l.next()
	}
	if !errors.Is(err, io.EOF) {
		return 0, fmt.Errorf("%s: %w", s.Name, err)
	}
	return n, nil
}

// cursor is a place in one source.
type cursor struct {
	*lines
	parser
	name         string
	index, line  int
	requests     int
	firstProblem *Problem

	// head is the request that the source offers next, and size the length of its line.
	head Entry
	size int
}

// advance moves to the next request, and returns io.EOF if there is none.
func (c *cursor) advance(stats *Stats) error {
	for {
		line, err := c.next()
		switch {
		case errors.Is(err, io.EOF):
			return c.finish()
		case err != nil && !errors.Is(err, errTooLong):
			return fmt.Errorf("%s: after line %d: %w", c.name, c.line, err)
		}
		c.line++
		if err == nil {
			if len(line) == 0 {
				continue
			}
			var format Format
			c.head, c.size = Entry{Source: c.index, Line: c.line}, len(line)
			text := string(line)
			if format, err = c.parse(text, &c.head); err == nil {
				c.requests++
				stats.add(format)
				stats.doubts.add(format, text, &c.head)
				return nil
			}
		}
		if errors.Is(err, errOther) {
			stats.Other++
			continue
		}
		problem := Problem{File: c.name, Line: c.line, Reason: err.Error()}
		if stats.unreadable(problem); c.firstProblem == nil {
			c.firstProblem = &problem
		}
	}
}

// finish refuses a source that has lines but no request. An empty one is what
// rotation leaves behind.
func (c *cursor) finish() error {
	if p := c.firstProblem; p != nil && c.requests == 0 {
		advice := formatAdvice
		if c.layout != nil {
			advice = "the format must describe the whole line"
		}
		return fmt.Errorf("%s: no line is a readable request (line %d: %s); %s", c.name, p.Line, p.Reason, advice)
	}
	return io.EOF
}
