package admin

import (
	"testing"
	"time"

	"github.com/ccguard/ccguard/internal/node/incidents"
	"github.com/ccguard/ccguard/internal/stats/marks"
	"github.com/ccguard/ccguard/internal/tests/testbed"
	"github.com/ccguard/ccguard/internal/tests/testbed/browser"
)

func showsIncidents(t *testing.T, b browser.Tab) {
	const hostile = `header User-Agent "<img src=x>"`
	s := startSite(t, "")
	b.Resize(browser.Phone)
	b.Go(s.URL)
	b.Sees("#incidents", "No incident is on record.")
	locked(s, func() bool {
		s.incidents = []incidents.Incident{
			{ID: "b", Policy: "api", State: incidents.Running, Start: testbed.Epoch, End: testbed.Epoch, Findings: marks.Findings{NoRule: "it is early"}},
			{ID: "a", Policy: "default", State: incidents.CutShort, Start: testbed.Epoch, End: testbed.Epoch.Add(time.Minute), Refused: 1234, Findings: marks.Findings{
				Marks: []marks.Mark{{Matcher: hostile}}, Rule: &marks.Rule{Text: hostile, Shares: marks.Shares{Attack: 0.97, Ordinary: 0.004}},
			}},
		}
		return true
	})()
	b.Sees("#incident-b", "No rule is proposed: it is early.")
	b.Sees("#incident-a summary", "default · 60 s · 1,234 refusedcut short")
	b.Click("#incident-a summary")
	b.Sees("#incident-a", "97% of the attack, 0.4% of ordinary requests")
	b.Sees("#incident-a pre", hostile)
	b.ClickUntil("#incident-a button", "#incident-a button", "ed")
	b.Eval(`getSelection().empty()`)
	if got := b.Eval(`[document.querySelectorAll("#incidents img").length, document.documentElement.scrollWidth > innerWidth].join()`); got != "0,false" {
		t.Errorf("images and overflow: %s", got)
	}

	b.Eval(`getSelection().selectAllChildren(document.querySelector("#incident-a pre"))`)
	locked(s, func() bool {
		s.incidents = append([]incidents.Incident{{ID: "c", Policy: "default", State: incidents.Running}}, s.incidents...)
		s.incidents[1].Refused, s.incidents[2].Refused = 77, 88
		return true
	})()
	b.Sees("#incident-c", "going on")
	b.Sees("#incident-b", "77 refused")
	b.Sees("#incident-a.stale", "1,234 refused")
	expect(t, hostile, b.Eval(`String(getSelection()).trim()`))
	b.Eval(`getSelection().empty()`)
	b.Sees("#incident-a:not(.stale)", "88 refused")
}
