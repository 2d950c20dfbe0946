package main

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/ccguard/ccguard/internal/tests/testbed"
)

func TestVerdict(t *testing.T) {
	guard, control := door{kind: testbed.Caddy}, door{}
	// There are 200 known actions in the attack's first 10 s, and 200 after.
	for _, c := range []struct {
		door                door
		lostEarly, lostLate int
		want                string
		ok                  bool
	}{
		{guard, 18, 2, "met", true},
		{guard, 19, 2, "**missed**", false},
		{guard, 0, 3, "**missed**", false},
		{control, 0, 3, "down", true},
		{control, 0, 0, "**harmless**", false},
	} {
		run := trial{settings: settings{peace: 30 * time.Second, length: 20 * time.Second}, door: c.door}
		for n := range 200 {
			early, late := &action{at: run.peace}, &action{at: run.peace + settling}
			if n < c.lostEarly {
				early.err = context.DeadlineExceeded
			}
			if n < c.lostLate {
				late.took = patience + 1
			}
			inPeace, stranger := &action{err: context.Canceled}, &action{at: run.peace, newcomer: true, err: context.Canceled}
			run.actions = append(run.actions, early, late, inPeace, stranger)
		}
		if got, ok := run.verdict(); got != c.want || ok != c.ok {
			t.Errorf("%d lost early and %d late at door %q: %s, %t; want %s, %t", c.lostEarly, c.lostLate, c.door.kind, got, ok, c.want, c.ok)
		}
		run.truth.Misses = []string{"a false alarm"}
		if got, ok := run.verdict(); ok || !strings.Contains(got, "a false alarm") {
			t.Errorf("with a wrong account: %s, %t", got, ok)
		}
	}
}

func TestUsersTakeAnEighthAndTheKnownActedInPeace(t *testing.T) {
	a := &attack{app: wordpress, expensive: []*route{wordpressSearch}}
	c := costs{wordpressSearch: 0.3, wordpress.pages[0]: 0.02, wordpress.calls[0]: 0.015, wordpressComment: 0.015}
	s := settings{seed: 1, peace: 30 * time.Second, length: time.Minute}
	actions, load := planUsers(a, c, s)
	if load < 0.11 || load > 0.14 {
		t.Errorf("users take %.3f of the capacity", load)
	}
	inPeace := map[*client]int{}
	for _, action := range actions {
		switch seen := inPeace[action.client]; {
		case action.at < s.peace:
			inPeace[action.client]++
		case action.newcomer && seen > 0, !action.newcomer && seen < 3:
			t.Fatalf("at %v, a user (newcomer: %t) has acted %d times in peace", action.at, action.newcomer, seen)
		}
	}
}

func TestOnlyAWholeAndRightAnswerCounts(t *testing.T) {
	page := (&route{ids: 1, want: "post {id}", whole: endsPage}).request(7)
	if err := page.check(answer{status: 200, body: []byte("post 1</html>\n")}); err != nil {
		t.Error(err)
	}
	for _, wrong := range []answer{
		{status: 200, body: []byte("post 1")},
		{status: 200, body: []byte("post 2</html>")},
		{status: 500, body: []byte("post 1</html>")},
		{status: 200, body: []byte("post 1</html>"), err: context.DeadlineExceeded},
	} {
		if page.check(wrong) == nil {
			t.Errorf("%d %q, %v passes", wrong.status, wrong.body, wrong.err)
		}
	}
}
