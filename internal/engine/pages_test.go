package engine_test

import (
	"slices"
	"testing"
	"time"

	"github.com/ccguard/ccguard/internal/defences/challenge"
	"github.com/ccguard/ccguard/internal/engine"
)

var assetHeaders = [][]string{
	{"Accept", "image/avif,*/*"},
	{"Accept", "text/css,*/*;q=0.1"},
	{"Accept", "*/*", "Sec-Fetch-Dest", "script"},
	{"Accept", "*/*", "Referer", "http://example.com/"},
}

// browse opens a page and, if that is admitted, its assets. It returns how many of those were refused.
func (r *rig) browse(assets int, header ...string) (page engine.Decision, lost int) {
	if page = r.send(get(1, append(header, "Accept", "text/html")...)); page.Verdict.Refuses() {
		return page, 0
	}
	for i := range assets {
		lost += 1 - r.admitted(get(1, slices.Concat(header, assetHeaders[i%len(assetHeaders)])...), 1)
	}
	return page, lost
}

func TestAVisitorIsWarnedBeforeABanAndToldAWaitThatFitsAPage(t *testing.T) {
	for _, limit := range []string{"token_bucket 30/1m", "sliding_window 30/1m", "sliding_log 30/1m", "match { host example.com }; token_bucket 30/1m"} {
		for _, pause := range []time.Duration{0, 2 * time.Second, 5 * time.Second} {
			for assets := 5; assets < 20; assets += 3 {
				r := newRig(t, "rule r { "+limit+"; ban 1h { after 2 } }")
				page, _ := r.browse(assets)
				for i := 0; i < 50 && page.Verdict == engine.Allow; i++ {
					r.pass(pause)
					page, _ = r.browse(assets)
				}
				if page.Verdict != engine.Reject || !page.Struck {
					t.Fatalf("%s, %d assets every %v: the first refused page got %+v", limit, assets, pause, page)
				}
				if limit[0] == 'm' && 30%(assets+1) == 0 && pause == 0 {
					continue // nothing has shown yet that this rule matches assets
				}
				r.pass(page.Wait)
				if again, lost := r.browse(assets); again.Verdict != engine.Allow || lost > 0 {
					t.Errorf("%s, %d assets every %v: after %v the page got %v and lost %d", limit, assets, pause, page.Wait, again.Verdict, lost)
				}
			}
		}
	}
}

func TestImagesThatLoadOnScrollingEarnNoBanButAFloodOfThemDoes(t *testing.T) {
	for perSecond, want := range map[int]int{3: 0, 200: 1} {
		r := newRig(t, "rule r { token_bucket 30/1m; ban 1h }")
		for range 120 {
			r.admitted(get(1, assetHeaders[0]...), perSecond)
			r.pass(time.Second)
		}
		if bans := len(r.eventsOf(engine.EventBanned)); bans != want {
			t.Errorf("%d images a second earned %d bans", perSecond, bans)
		}
	}
}

func TestProgramsAndLimitsOnPagesAloneKeepTheWaitForOneRequest(t *testing.T) {
	r := newRig(t, "rule r { token_bucket 30/1m; ban 1h }")
	r.admits(get(1), 30, 30)
	r.answers(get(1), engine.Reject, 2*time.Second)

	r = newRig(t, "rule r { match { path / }; token_bucket 30/1m; ban 1h }")
	r.admits(get(1, "Accept", "text/html"), 30, 30)
	r.answers(get(1, "Accept", "text/html"), engine.Reject, 2*time.Second)
}

func TestAPassIsRenewedBeforeAPageLosesImages(t *testing.T) {
	r := newRig(t, "challenge { difficulty 4 } rule all { action challenge }")
	var cookie string
	var solvedAt []int
	for i := range 40 {
		page, lost := r.browse(90, "Cookie", cookie)
		if page.Verdict == engine.Challenge {
			req := get(1)
			pass, err := challenge.Solve(r.Signer().AppendPage(nil, &req, r.now, 4, time.Hour))
			if err != nil {
				t.Fatal(err)
			}
			cookie, solvedAt = pass.Name+"="+pass.Value, append(solvedAt, i)
			page, lost = r.browse(90, "Cookie", cookie)
		}
		if page.Verdict != engine.Allow || lost > 0 {
			t.Fatalf("page %d got %v and lost %d images", i, page.Verdict, lost)
		}
		r.pass(4 * time.Second)
	}
	if !slices.Equal(solvedAt, []int{0, 15, 30}) {
		t.Errorf("the visitor was challenged at the pages %v", solvedAt)
	}
}
