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
