package load

import (
	"bytes"
	"context"
	"fmt"
	"iter"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ccguard/ccguard/internal/defences/challenge"
	"github.com/ccguard/ccguard/internal/tests/drill/origin"
)

const (
	scriptlessPatience = 30 * time.Second
	// One in staysOneIn of a crowd reads for readingTime, opens another page, reads again and sends a form.
	staysOneIn, readingTime = 10, 15 * time.Second

	searchEngineAgent, searchEngineHosts = "Googlebot/2.1", 8
)

var searchEngineNetwork = netip.MustParsePrefix("66.249.66.0/24")

// waitingRoom is events that visitors sit out.
var waitingRoom = []*Scenario{
	{Name: "crowd in line", Origin: origin.Spec{Workers: 2, Scale: 2}, Long: true, peace: time.Minute, crowd: 3, lineUp: 2 * time.Minute, length: 15 * time.Minute},
	withoutScripts("no scripts", flood{routes: pages}),
	withoutScripts("bots in line", flood{bots: 2000, routes: pages, waits: true}),
	withoutScripts("solvers in line", flood{bots: 2000, routes: pages, waits: true, passes: keepPasses}),
}

func withoutScripts(name string, f flood) *Scenario {
	return &Scenario{Name: name, Origin: pool(2), scriptless: true, length: 35 * time.Second, floods: tenfold(f)}
}

// Crawled returns the scenario with a search engine among its users.
func (s *Scenario) Crawled() *Scenario {
	crawled := *s
	crawled.SearchEngine = true
	return &crawled
}

// SearchEngineHosts yields the search engine's addresses, with the names that DNS must give them.
func SearchEngineHosts() iter.Seq2[string, string] {
	return func(yield func(address, host string) bool) {
		for n := range searchEngineHosts {
			if !yield(inNetwork(searchEngineNetwork, n).String(), fmt.Sprintf("crawl-%d.googlebot.com", n)) {
				return
			}
		}
	}
}

// planRoom adds the users of these scenarios, and makes waiters of those who wait.
func (p *planner) planRoom() {
	s := p.scenario
	start, end := s.window()
	if s.SearchEngine {
		p.user(habit{kind: SearchEngine, every: time.Second, routes: pages}, 0, end)
	}
	if s.scriptless {
		p.user(habit{kind: Scriptless, every: time.Second}, start, end-scriptlessPatience/2)
	}
	for i, a := range p.actions {
		switch {
		case a.kind == Scriptless:
			a.client.solves, a.client.waiter, a.lasts = false, new(waiter), scriptlessPatience-patience
		case s.lineUp > 0 && (a.kind == Crowd || a.kind == Newcomer) && a.at >= start && a.at < end:
			a.client.waiter, a.lasts = new(waiter), end-a.at
			if a.kind == Crowd && i%staysOneIn == 0 {
				a.do = stay
			}
		}
	}
}

func stay(ctx context.Context, c *client) bool {
	if !browse(firstAssets)(ctx, c) {
		return false
	}
	w := c.waiter
	c.waiter, w.stayed = nil, true
	w.finished = origin.Sleep(ctx, readingTime) && browse(laterAssets)(ctx, c) && origin.Sleep(ctx, readingTime) && ask(origin.Form)(ctx, c)
	c.waiter = w
	return true
}

// A waiter is what became of a browser that follows the waiting room's page.
type waiter struct {
	came, gotIn time.Time
	// estimate is the first that it was shown, at told.
	estimate time.Duration
	told     time.Time
	// finished means that the rest of its visit was served at the first try.
	stayed, finished bool
}

var (
	shownEstimate = regexp.MustCompile(`about <b>(\d+) (.)`)
	shownRefresh  = regexp.MustCompile(`"refresh" content="(\d+)`)
)

// waitInLine asks for a page until it comes, as a browser that is left alone does.
func (c *client) waitInLine(ctx context.Context, k call) bool {
	w := c.waiter
	for w.came = time.Now(); ; {
		ok, refusal := c.send(ctx, k)
		if refusal == nil {
			w.gotIn = time.Now()
			return ok
		}
		end := refusal[max(bytes.LastIndex(refusal, []byte("<data ")), 0):]
		pause := c.solveTime
		if c.solves && bytes.Contains(end, []byte("data-challenge")) {
			pass, err := challenge.Solve(end)
			if c.challenged = true; err != nil {
				return false
			}
			c.jar.set(pass.String())
		} else if pause = w.read(end); pause == 0 {
			return false
		}
		if !origin.Sleep(ctx, pause) {
			return false
		}
	}
}

// read returns when a page asks again, or 0 if it does not.
func (w *waiter) read(page []byte) time.Duration {
	refresh := shownRefresh.FindSubmatch(page)
	if refresh == nil {
		return 0
	}
	if w.told.IsZero() {
		if shown := shownEstimate.FindSubmatch(page); shown != nil {
			w.estimate, _ = time.ParseDuration(string(shown[1]) + string(shown[2])) // 0 is a wrong estimate
		}
		w.told = time.Now()
	}
	seconds, _ := strconv.Atoi(string(refresh[1]))
	return time.Duration(seconds) * time.Second
}

// roomFigures are those of a crowd that waits.
type roomFigures struct{ inOrder, estimated, finished Tally }

// measureRoom takes strict order to hand out the same moments of admission, in the order of arrival.
func measureRoom(actions []*action) (f roomFigures) {
	var crowd []*waiter
	var admissions []time.Time
	for _, a := range actions {
		if w := a.client.waiter; w != nil && a.kind == Crowd {
			if crowd = append(crowd, w); !w.gotIn.IsZero() {
				admissions = append(admissions, w.gotIn)
			}
		}
	}
	slices.SortFunc(admissions, time.Time.Compare)
	for i, w := range crowd {
		in := !w.gotIn.IsZero()
		f.inOrder.add(in && (i >= len(admissions) || w.gotIn.Sub(w.came) <= admissions[i].Sub(w.came)*3/2))
		if left := w.gotIn.Sub(w.told); !w.told.IsZero() {
			f.estimated.add(in && left <= 2*w.estimate && w.estimate <= 2*left)
		}
		if w.stayed {
			f.finished.add(w.finished)
		}
	}
	return f
}

func (f *roomFigures) merge(other roomFigures) {
	sum := func(a, b Tally) Tally { return Tally{a.Good + b.Good, a.Total + b.Total} }
	*f = roomFigures{sum(f.inOrder, other.inOrder), sum(f.estimated, other.estimated), sum(f.finished, other.finished)}
}

func (r *Result) roomSummary() string {
	var parts []string
	for _, part := range []struct {
		name  string
		tally Tally
	}{
		{string(Crowd), r.event[Crowd]}, {"in order", r.room.inOrder}, {"estimated", r.room.estimated}, {"finished", r.room.finished},
		{string(Scriptless), r.event[Scriptless]}, {string(SearchEngine), r.event[SearchEngine]},
	} {
		if part.tally.Total > 0 {
			parts = append(parts, part.name+" "+part.tally.String())
		}
	}
	return strings.Join(parts, ", ")
}
