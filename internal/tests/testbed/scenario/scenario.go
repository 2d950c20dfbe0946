// Package scenario reads the files in testdata/scenarios, which say what
// ccguard must answer to timed requests. The README there gives the format.
package scenario

import (
	"cmp"
	"fmt"
	"math"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ccguard/ccguard/internal/tests/testbed"
)

// Scenario is a story that starts with no counts and no bans.
type Scenario struct {
	Name string // "<file>/<title>"
	// Steps starts with a Load.
	Steps []Step
}

// Step is a Load or a Send.
type Step struct {
	Pos  string // file:line
	Load *Load
	Send *Send
}

// Load puts rules in force. Each after the first is a reload.
type Load struct {
	// Rules is a whole rule file with one policy, "default", that trusts 127.0.0.1.
	Rules string
	// Files lie beside the rule file.
	Files map[string]string
	// Broken rules must fail to load.
	Broken bool
}

// Send is a series of requests and what must come of them.
type Send struct {
	// At is the time of the first request since the scenario's start, and Every
	// the time between them.
	At, Every time.Duration
	Count     int
	// Together sends them concurrently.
	Together bool
	// Pass names the challenge pass that they carry, and Solve the one to make of
	// the last response.
	Pass, Solve string

	template testbed.Request
	outcomes []outcome
	checks   []check
}

// outcome is a kind of answer, and how many requests must get it.
type outcome struct {
	text                  string
	count, retry          span
	verdict, rule, shadow string
}

// check holds a header of the last response, or its body, to a pattern.
type check struct {
	header  string
	pattern *regexp.Regexp
	negated bool
}

// span is a range with both ends included.
type span struct{ low, high int }

var anyNumber = span{1, math.MaxInt}

func (s span) holds(n int) bool { return s.low <= n && n <= s.high }

// Request returns the i'th request, from 0, and its time since the scenario's start.
func (s *Send) Request(i int) (testbed.Request, time.Duration) {
	number := strings.NewReplacer("{n}", strconv.Itoa(i+1))
	r := s.template
	r.Path, r.Client, r.Header = number.Replace(r.Path), number.Replace(r.Client), http.Header{}
	for name, values := range s.template.Header {
		for _, value := range values {
			r.Header.Add(name, number.Replace(value))
		}
	}
	return r, s.At + time.Duration(i)*s.Every
}

// OriginStatus returns the status with which the origin answers these requests.
func (s *Send) OriginStatus() int {
	status, _ := testbed.AskedAnswer(s.template.Header)
	return status
}

// CheckDecisions compares the Verdict, Rule, Shadow and RetryAfter of the
// responses with the scenario's.
func (s *Send) CheckDecisions(responses []testbed.Response) error {
	counts := make([]int, len(s.outcomes))
	fits := true
	for _, r := range responses {
		i := slices.IndexFunc(s.outcomes, func(o outcome) bool {
			return o.verdict == r.Verdict && o.rule == r.Rule && o.shadow == r.Shadow && o.retry.holds(r.RetryAfter)
		})
		if i < 0 {
			fits = false
			break
		}
		counts[i]++
	}
	var wanted []string
	for i, o := range s.outcomes {
		fits = fits && o.count.holds(counts[i])
		wanted = append(wanted, o.text)
	}
	if !fits {
		return fmt.Errorf("got %s; want %s", tally(responses), strings.Join(wanted, ", "))
	}
	return nil
}

// Check is CheckDecisions, and compares statuses, headers and bodies too.
func (s *Send) Check(responses []testbed.Response) error {
	if err := s.CheckDecisions(responses); err != nil {
		return err
	}
	for _, r := range responses {
		status := http.StatusTooManyRequests
		switch r.Verdict {
		case "allow", "delay":
			status = s.OriginStatus()
		case "denied":
			status = http.StatusForbidden
		default:
			if cache := r.Header.Get("Cache-Control"); cache != "no-store" {
				return fmt.Errorf("a refusal has Cache-Control %q", cache)
			}
		}
		if r.Header.Get("Access-Control-Allow-Methods") != "" { // a preflight that ccguard granted
			status = http.StatusNoContent
		}
		if r.Status != status {
			return fmt.Errorf("verdict %s came with status %d, want %d", r.Verdict, r.Status, status)
		}
	}
	last := responses[len(responses)-1]
	for _, c := range s.checks {
		text := last.Body
		if c.header != "" {
			text = strings.Join(last.Header.Values(c.header), ", ")
		}
		if c.pattern.MatchString(text) == c.negated {
			return fmt.Errorf("%s is %.300q; want a match of %s to be %t", cmp.Or(c.header, "the body"), text, c.pattern, !c.negated)
		}
	}
	return nil
}

// tally writes responses as a scenario would.
func tally(responses []testbed.Response) string {
	var kinds []string
	counts := map[string]int{}
	for _, r := range responses {
		kind := strings.TrimSpace(r.Verdict + " " + r.Rule)
		if r.Shadow != "" {
			kind += " shadow=" + r.Shadow
		}
		if r.RetryAfter != 0 {
			kind += " retry=" + strconv.Itoa(r.RetryAfter)
		}
		if counts[kind]++; counts[kind] == 1 {
			kinds = append(kinds, kind)
		}
	}
	for i, kind := range kinds {
		kinds[i] = fmt.Sprintf("%d %s", counts[kind], kind)
	}
	return strings.Join(kinds, ", ")
}
