package scenario

import (
	"encoding/csv"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ccguard/ccguard/internal/tests/testbed"
)

var (
	repeatWord = regexp.MustCompile(`^\d+x$`)
	methodWord = regexp.MustCompile(`^[A-Z]+$`)
	headerWord = regexp.MustCompile(`^([A-Za-z-]+):\s*(.*)$`)
	verdicts   = []string{"allow", "delay", "reject", "challenge", "banned", "denied"}
)

func parseSend(line string) (*Send, error) {
	requests, outcomes, ok := strings.Cut(line, " -> ")
	if !ok {
		return nil, errors.New("want <time> <request> -> <outcomes>")
	}
	reader := csv.NewReader(strings.NewReader(strings.TrimSpace(requests)))
	reader.Comma, reader.TrimLeadingSpace = ' ', true
	words, err := reader.Read()
	if err != nil {
		return nil, err
	}
	s := &Send{Count: 1, template: testbed.Request{
		Method: http.MethodGet, Path: "/", Host: "example.com", Client: "192.0.2.1", Header: http.Header{},
	}}
	if s.At, err = time.ParseDuration(words[0]); err != nil {
		return nil, err
	}
	for _, word := range words[1:] {
		if err := s.set(word); err != nil {
			return nil, err
		}
	}
	for text := range strings.SplitSeq(outcomes, ",") {
		o, err := parseOutcome(strings.TrimSpace(text))
		if err != nil {
			return nil, err
		}
		s.outcomes = append(s.outcomes, o)
	}
	return s, nil
}

func (s *Send) set(word string) (err error) {
	r := &s.template
	switch name, value, _ := strings.Cut(word, "="); {
	case strings.HasPrefix(word, "/"):
		r.Path = word
	case repeatWord.MatchString(word):
		s.Count, err = strconv.Atoi(strings.TrimSuffix(word, "x"))
	case methodWord.MatchString(word):
		r.Method = word
	case headerWord.MatchString(word):
		found := headerWord.FindStringSubmatch(word)
		r.Header.Add(found[1], found[2])
	case word == "together":
		s.Together = true
	case word == "browser":
		r.Header.Set("Accept", "text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8")
	case name == "every":
		s.Every, err = time.ParseDuration(value)
	case name == "from":
		r.Client = value
	case name == "peer":
		r.Peer = value
	case name == "host":
		r.Host = value
	case name == "pass":
		s.Pass = value
	case name == "status":
		r.Header.Set(testbed.StatusHeader, value)
	case name == "latency":
		r.Header.Set(testbed.LatencyHeader, value)
	default:
		err = fmt.Errorf("unknown word %q", word)
	}
	return err
}

func parseOutcome(text string) (outcome, error) {
	o := outcome{text: text, count: anyNumber}
	words := strings.Fields(text)
	at := slices.IndexFunc(words, func(word string) bool { return slices.Contains(verdicts, word) })
	if at != 0 && at != 1 {
		return o, fmt.Errorf("want [<count>] <verdict> in %q", text)
	}
	var err error
	if at == 1 {
		if o.count, err = parseSpan(words[0]); err != nil {
			return o, err
		}
	}
	o.verdict = words[at]
	if o.verdict != "allow" && o.verdict != "delay" && o.verdict != "denied" {
		o.retry = anyNumber
	}
	for _, word := range words[at+1:] {
		switch name, value, _ := strings.Cut(word, "="); name {
		case "retry":
			if o.retry, err = parseSpan(value); err != nil {
				return o, err
			}
		case "shadow":
			o.shadow = value
		default:
			o.rule = word
		}
	}
	return o, nil
}

func parseSpan(text string) (span, error) {
	lowText, highText, isRange := strings.Cut(text, "..")
	if !isRange {
		highText = lowText
	}
	low, lowErr := strconv.Atoi(lowText)
	high, highErr := strconv.Atoi(highText)
	return span{low, high}, errors.Join(lowErr, highErr)
}

func (s *Send) addCheck(line string) (err error) {
	if name, ok := strings.CutPrefix(line, "solve as "); ok {
		s.Solve = name
		return nil
	}
	var c check
	line, c.negated = strings.CutPrefix(line, "no ")
	pattern, isBody := strings.CutPrefix(line, "body ")
	switch found := headerWord.FindStringSubmatch(line); {
	case isBody:
	case found == nil:
		return fmt.Errorf("unknown check %q", line)
	case found[2] == "":
		c.header, pattern = found[1], "."
	default:
		c.header, pattern = found[1], "^(?:"+found[2]+")$"
	}
	c.pattern, err = regexp.Compile(pattern)
	s.checks = append(s.checks, c)
	return err
}
