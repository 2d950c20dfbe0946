package accesslog

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"
)

var start = time.Date(2025, 10, 1, 0, 0, 0, 0, time.UTC)

func gzipped(text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write([]byte(text))
	w.Close()
	return out.String()
}

// readAll reads logs named log0, log1 and so on.
func readAll(logs ...string) (entries []Entry, stats Stats, err error) {
	var sources []Source
	for i, text := range logs {
		sources = append(sources, Source{Name: fmt.Sprint("log", i), Reader: strings.NewReader(text)})
	}
	stats, err = Read(sources, func(e *Entry) error {
		entries = append(entries, *e)
		return nil
	})
	return entries, stats, err
}

// logAt returns a line for each of the seconds. Padding fills the sorter with few lines.
func logAt(padding int, seconds ...int) string {
	var log strings.Builder
	for _, s := range seconds {
		fmt.Fprintf(&log, "192.0.2.1 - - [%s] \"GET /%d HTTP/1.1\" 200 1 %s\n", start.Add(time.Duration(s)*time.Second).Format(commonTime), s, strings.Repeat("x", padding))
	}
	return log.String()
}

func span(from, to int) (seconds []int) {
	for s := from; s < to; s++ {
		seconds = append(seconds, s)
	}
	return seconds
}

func places(entries []Entry) string {
	var all []string
	for _, e := range entries {
		all = append(all, fmt.Sprintf("%d:%d", e.Source, e.Line))
	}
	return strings.Join(all, " ")
}

func TestLogsMergeByTimeInAnyOrder(t *testing.T) {
	entries, _, err := readAll(logAt(0, 9000, 9001), "", gzipped(logAt(0, 1, 5, 9000)), logAt(0, 3, 3, 7))
	if got, want := places(entries), "2:1 3:1 3:2 2:2 3:3 2:3 0:1 0:2"; err != nil || got != want {
		t.Errorf("got %s, %v; want %s", got, err, want)
	}
}

func TestSorterMemoryIsBounded(t *testing.T) {
	visited := 0
	s := sorter{visit: func(*Entry) error { visited++; return nil }}
	for i := range 1000 {
		if err := s.add(&Entry{Time: start}, maxLine); err != nil || i+1-visited > maxWaiting/maxLine {
			t.Fatalf("%d lines wait, error %v", i+1-visited, err)
		}
	}
}

func TestUnreadableLinesAreCountedAndTheFirstNamed(t *testing.T) {
	_, stats, err := readAll(logAt(0, 1) + strings.Repeat("junk\n", 9))
	if err != nil || stats.Unreadable != 9 || len(stats.Problems) != maxProblems || stats.Warnings()[1] != "log0 line 2: not in a known format." {
		t.Errorf("%+v, %v", stats, err)
	}
}

func TestLineLimit(t *testing.T) {
	room := maxLine - len(logAt(0, 1)) + len("\n")
	log := strings.ReplaceAll(logAt(room, 1), "\n", "\r\n") + logAt(room+1, 2) + logAt(3*maxLine, 3) + logAt(0, 4)
	entries, stats, err := readAll(log)
	if err != nil || places(entries) != "0:1 0:4" || stats.Unreadable != 2 || stats.Problems[0].Reason != errTooLong.Error() {
		t.Errorf("%s, %+v, %v", places(entries), stats, err)
	}
	if n, err := CountLines(Source{Name: "log", Reader: strings.NewReader(log + "\nlast")}); n != 6 || err != nil {
		t.Errorf("counted %d lines, %v", n, err)
	}
}

func TestLineNumbersDoNotDependOnHowBytesArrive(t *testing.T) {
	for _, end := range []string{"\n", "\r\n", "\r"} {
		log := strings.ReplaceAll("a\n\nb\n", "\n", end)
		if n, err := CountLines(Source{Name: "log", Reader: iotest.OneByteReader(strings.NewReader(log))}); n != 3 || err != nil {
			t.Errorf("%q has %d lines, %v", log, n, err)
		}
	}
}

func TestUselessInputIsAnError(t *testing.T) {
	whole := gzipped(logAt(0, span(0, 500)...))
	for _, c := range []struct {
		logs []string
		want string
	}{
		{[]string{logAt(0, 1), "\nhello\n"}, "log1: no line is a readable request (line 2: not in a known format); the formats are common and combined"},
		{[]string{""}, "no request in the input; the formats are"},
		{[]string{`{"logger":"tls","msg":"done"}`}, "no request in the input"},
		{[]string{whole[:len(whole)/2]}, "unexpected EOF"},
		{[]string{"\x1f\x8b is not gzip"}, "log0: gzip: invalid header"},
	} {
		if _, _, err := readAll(c.logs...); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %s", err, c.want)
		}
	}
}

func FuzzRead(f *testing.F) {
	for name := range fixtures {
		f.Add(fixture(f, name), gzipped(fixture(f, "combined.log")))
	}
	f.Fuzz(func(t *testing.T, a, b string) {
		entries, stats, err := readAll(a, b)
		inOrder := slices.IsSortedFunc(entries, func(a, b Entry) int { return a.Time.Compare(b.Time) })
		if !inOrder || err == nil && int64(len(entries)) != stats.Requests {
			t.Errorf("in order: %t, %d entries, %+v", inOrder, len(entries), stats)
		}
	})
}
