package incidents

import (
	"testing"

	"github.com/ccguard/ccguard/internal/defences/protect"
)

func TestUsersWhoHaveJustBecomeKnownAreNoCrowd(t *testing.T) {
	asked := func(seconds, known, strangers, strangersServed float64) *load {
		l := &load{requests: known + strangers, seconds: seconds}
		l.Requests[protect.Known], l.Answered[protect.Known] = known, known
		l.Requests[protect.Stranger], l.Answered[protect.Stranger] = strangers, strangersServed
		l.Cost = l.Requests
		return l
	}
	// Users send 20 requests a second, and have done so for 5 s.
	usual := asked(5, 40, 60, 60)
	if got := kindOf(asked(10, 200, 1000, 40), usual); got != Attack {
		t.Errorf("strangers who never come back: %s", got)
	}
	if got := kindOf(asked(10, 600, 1000, 140), usual); got != Crowd {
		t.Errorf("strangers who stay: %s", got)
	}
}

func TestBotsThatHaveGrownSlowlyAreNoOutage(t *testing.T) {
	// Users ask for a quarter of the origin, and strangers for 70% of it.
	asked := func(change func(*load)) *load {
		l := &load{requests: 1140, seconds: 10}
		l.Requests[protect.Known], l.Answered[protect.Known], l.Cost[protect.Known] = 1000, 1000, 20
		l.Requests[protect.Stranger], l.Answered[protect.Stranger], l.Cost[protect.Stranger] = 140, 140, 56
		change(l)
		return l
	}
	for name, c := range map[string]struct {
		change func(*load)
		want   Kind
	}{
		"nothing else has changed": {func(*load) {}, Attack},
		"they look cheap":          {func(l *load) { l.Requests[protect.Stranger], l.requests, l.Cost[protect.Stranger] = 900, 1900, 9 }, Attack},
		"users fail":               {func(l *load) { l.Answered[protect.Known] = 600 }, Outage},
		"the origin is slower":     {func(l *load) { l.Cost[protect.Known] *= 3; l.Cost[protect.Stranger] *= 3 }, Outage},
		"they come back":           {func(l *load) { l.Requests[protect.PassHolder] = 15 }, Outage},
	} {
		during := asked(func(l *load) {
			l.Answered[protect.Stranger] = 120
			c.change(l)
		})
		if got := kindOf(during, asked(func(*load) {})); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}
