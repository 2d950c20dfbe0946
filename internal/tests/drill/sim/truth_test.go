//go:build !race

package sim

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ccguard/ccguard/core"
	"github.com/ccguard/ccguard/internal/language/rulefile"
	"github.com/ccguard/ccguard/internal/node"
	"github.com/ccguard/ccguard/internal/node/admin"
	"github.com/ccguard/ccguard/internal/node/incidents"
	"github.com/ccguard/ccguard/internal/stats/health"
	"github.com/ccguard/ccguard/internal/tests/drill/load"
	"github.com/ccguard/ccguard/internal/tests/drill/origin"
)

// A hearing is a scenario whose clients' experience is compared with what the node tells.
type hearing struct {
	scenario string
	// rules are the policy's lines. Without any, it has `protect`.
	rules string
	// hangs has the origin accept all but its assets during the event, and never answer them.
	hangs bool
	// during has the states that are right for the event, and kind is that of its incident, if it is one.
	during string
	kind   incidents.Kind
}

const shadow = "shadow\nprotect\n"

var hearings = map[string]hearing{
	"peace":           {scenario: "peace, small", during: "fine"},
	"peace in shadow": {scenario: "peace, small", rules: shadow, during: "unguarded"},
	"slower":          {scenario: "slow origin", during: "fine"},
	"restarting":      {scenario: "origin's restart", during: "fine"},
	"failing":         {scenario: "failing origin", during: "down", kind: incidents.Outage},
	"hanging":         {scenario: "peace, small", hangs: true, during: "down", kind: incidents.Outage},
	"hanging, shadow": {scenario: "peace, small", hangs: true, rules: shadow, during: "down", kind: incidents.Outage},
	"a rule too wide": {scenario: "peace, small", rules: "protect\nrule r {\nmatch {\npath *.css\n}\naction deny\n}\n", during: "suffering", kind: incidents.Outage},
	"crowd":           {scenario: "crowd", during: "busy", kind: incidents.Crowd},
	"search":          {scenario: "search", during: "busy", kind: incidents.Attack},
	"search, shadow":  {scenario: "search", rules: shadow, during: "suffering down", kind: incidents.Attack},
	"one worker":      {scenario: "one worker", during: "busy", kind: incidents.Attack},
	"solvers":         {scenario: "200 solvers", during: "busy", kind: incidents.Attack},
	"known bots":      {scenario: "300 behave first, then pages", during: "busy", kind: incidents.Attack},
	"one address":     {scenario: "cache misses of one address", during: "busy", kind: incidents.Attack},
	"hanging up":      {scenario: "hanging up", during: "busy", kind: incidents.Attack},
	"limited flood":   {scenario: "guessing and scanning", rules: "protect\nrule r {\nmatch {\npath " + origin.BadLogin.Pattern + "\n}\nsliding_window 5/m\n}\n", during: "busy", kind: incidents.Attack},
}

// observed is a site that notes what its known users get, and what the node says each second.
type observed struct {
	*site
	node *node.Node
	// counts says whether a time is in the event.
	counts func(time.Time) bool

	mu sync.Mutex
	// since has the first good answer of each user's address and token.
	since map[string]time.Time
	known load.Tally
	// missedAt is when a known user was last let down, and hurt says for each second whether that was within five, or their last experience.
	missedAt, servedAt time.Time
	hurt               []bool
	// refusing says for each second whether anybody was refused within ten, the last of them at refusedAt.
	refusedAt time.Time
	refusing  []bool
	status    []admin.Status
}

func ask[T any](o *observed, route string) (reply T) {
	w := httptest.NewRecorder()
	o.node.API().ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/ccguard/"+route, nil))
	if err := json.Unmarshal(w.Body.Bytes(), &reply); err != nil {
		o.t.Error(err)
	}
	return reply
}

// Note is called once a second.
func (o *observed) Note() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.hurt = append(o.hurt, time.Since(o.missedAt) < 5*time.Second || o.missedAt.After(o.servedAt))
	o.refusing = append(o.refusing, time.Since(o.refusedAt) < 10*time.Second)
	o.status = append(o.status, ask[admin.Status](o, "status"))
	return ""
}

// Do takes a user for known who had a good answer three seconds ago or more.
func (o *observed) Do(ctx context.Context, r *load.Request) load.Response {
	began, response := time.Now(), o.site.Do(ctx, r)
	o.mu.Lock()
	defer o.mu.Unlock()
	if response.Status == http.StatusTooManyRequests {
		o.refusedAt = time.Now()
	}
	if load.IsAttack(ctx) {
		return response
	}
	good := response.Err == nil && response.Status > 0 && response.Status < http.StatusBadRequest
	name := r.Header.Get("Authorization")
	if name == "" {
		name = r.Client.String()
	}
	switch since, seen := o.since[name]; {
	case !seen && good:
		o.since[name] = began
	case seen && began.Sub(since) >= 3*time.Second:
		servedAt := time.Now()
		if response.Status == http.StatusSwitchingProtocols || response.Header.Get("Content-Type") == "text/event-stream" {
			servedAt = began
		}
		if !good {
			o.missedAt = time.Now()
		} else if servedAt.After(o.servedAt) {
			o.servedAt = servedAt
		}
		if o.counts(servedAt) {
			if o.known.Total++; good {
				o.known.Good++
			}
		}
	}
	return response
}

func (h hearing) play(t *testing.T, door func(*testing.T, *core.Guard, http.Handler) http.Handler) {
	s := named(t, h.scenario)
	start, end := s.Event()
	if h.hangs {
		end -= 6 * time.Second // so that users are there to see it recover
	}
	synctest.Test(t, func(t *testing.T) {
		cfg, err := rulefile.Parse("rules.conf", []byte("trusted_proxies 127.0.0.1\n"+load.Rules("policy default {\n"+cmp.Or(h.rules, "protect\n")+"}\n")))
		if err != nil {
			t.Fatal(err)
		}
		backend, began := origin.New(s.Origin, *seed), time.Now()
		inEvent := func(at time.Time) bool { return at.Sub(began) >= start && at.Sub(began) < end }
		o := &observed{node: node.New(node.Options{DefaultStateDir: t.TempDir(), Now: time.Now}), since: map[string]time.Time{}, counts: inEvent}
		defer o.node.Close(context.Background())
		if _, err := o.node.Replace(nil, cfg); err != nil {
			t.Fatal(err)
		}
		handler := door(t, o.node.Guard(""), reverseProxy(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if h.hangs && inEvent(time.Now()) && path.Ext(r.URL.Path) == "" {
				<-r.Context().Done()
				return
			}
			backend.ServeHTTP(w, r)
		})))
		o.site = &site{t: t}
		o.handler.Store(&handler)
		s.Run(o, backend, *seed)
		for range 5 {
			time.Sleep(time.Second)
			o.Note()
		}
		h.judge(t, o, int(start/time.Second), int(end/time.Second))
	})
}

func (h hearing) judge(t *testing.T, o *observed, start, end int) {
	told := o.status[end-1].Outcomes.SinceStart.Since(o.status[start-1].Outcomes.SinceStart).Known
	var states strings.Builder
	for _, s := range o.status {
		states.WriteByte(s.Health.State[0])
	}
	t.Logf("known users saw %.1f%% of %d, and it told %.1f%% of %d; %s", o.known.Percent(), o.known.Total, 100*told.Served(), told.Total(), &states)
	if o.known.Total < 30 || math.Abs(o.known.Percent()-100*told.Served()) > 3 {
		t.Errorf("the share served is not within 3 points: %+v", told)
	}

	peace := string(health.Fine)
	switch {
	case h.rules == shadow:
		peace = string(health.Unguarded)
	case h.during == string(health.Suffering):
		peace = h.during // the rule is always there
	case h.scenario == "failing origin":
		end = start + 10
	}
	for i, s := range o.status {
		want := ""
		switch second := i + 1; {
		case second >= 15 && second <= start:
			if want = peace; o.refusing[i] {
				want += " busy" // whether it was right to refuse is for the targets to judge
			}
		case second >= start+10 && second <= end:
			if want = h.during; want == string(health.Busy) && o.hurt[i] {
				want += " suffering" // protect is still finding its limit
			}
		case second >= end+10:
			if want = peace; o.hurt[i] {
				want += " suffering down" // the origin has a backlog, or long polls that still hang
			}
		}
		if want != "" && !strings.Contains(want, string(s.Health.State)) {
			t.Errorf("after %d s, with the event from %d to %d s, want %s: %+v", i+1, start, end, want, s.Health)
			break
		}
	}

	var kinds []string
	for _, i := range ask[admin.Incidents](o, "incidents").Incidents {
		if kinds = append(kinds, string(i.Kind)); i.FirstKind != i.Kind && i.FirstKind == incidents.Attack {
			t.Errorf("announced as an attack: %s", i.Summary)
		}
	}
	if got := strings.Join(kinds, " "); got != string(h.kind) {
		t.Errorf("the incidents are %q, want %q", got, h.kind)
	}
}

func TestTheOperatorIsToldWhatTheClientsSaw(t *testing.T) {
	for name, h := range hearings {
		for door, open := range map[string]func(*testing.T, *core.Guard, http.Handler) http.Handler{"in process": middleware, "by receipt": envoy(5*time.Millisecond, never)} {
			t.Run(fmt.Sprint(name, "/", door), func(t *testing.T) {
				t.Parallel()
				h.play(t, open)
			})
		}
	}
}
