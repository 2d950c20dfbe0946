package health

import (
	"strings"
	"testing"
	"time"
)

const now = int64(1000 * time.Second)

func TestTheVerdictFollowsWhatKnownUsersGet(t *testing.T) {
	type ends = map[End]uint64
	page, asset := End{Known: true, Cost: 0.1}, End{Known: true, Cost: 0.001}
	as := func(e End, o Outcome) End { e.Outcome = o; return e }
	var hung Conditions
	for range 3 {
		hung.Overdue.Add(true, 0.1, 12*time.Second)
	}
	for name, c := range map[string]struct {
		ends       ends
		conditions Conditions
		want       State
		says       string
	}{
		"no requests":                   {want: Fine, says: "No request"},
		"a stray error":                 {ends: ends{page: 10, as(page, Failed): 2}, want: Fine},
		"strangers earn errors":         {ends: ends{page: 10, {Outcome: Failed, Cost: 0.1}: 500}, want: Fine},
		"users click on":                {ends: ends{page: 10, {Outcome: Abandoned, Known: true, Early: true}: 10}, want: Fine},
		"load is shed":                  {ends: ends{page: 10, {Outcome: Refused, Shed: true}: 5}, want: Busy},
		"a rule refuses users":          {ends: ends{page: 86, {Outcome: Refused, Known: true}: 14}, want: Suffering, says: "86 of 100"},
		"only static files are served":  {ends: ends{asset: 20, as(page, Abandoned): 4}, conditions: hung, want: Down, says: "(4 gave up). The origin is overdue with 3 requests, and has had the oldest for 12s"},
		"nobody is known, and all fail": {ends: ends{{Outcome: Failed, Cost: 0.1}: 2}, want: Down},
		"a shadow in peace":             {ends: ends{page: 10}, conditions: Conditions{Shadow: true}, want: Unguarded},
		"a shadow in trouble":           {ends: ends{as(page, Slow): 10}, conditions: Conditions{Shadow: true}, want: Down},
		"no reports":                    {conditions: Conditions{ReportsMissing: true}, want: Unguarded},
	} {
		var a Account
		for e, n := range c.ends {
			a.Count(now, e, n)
		}
		if v := a.Judge(now, c.conditions); v.State != c.want || !strings.Contains(v.Reason, c.says) || (v.Next == "") != (v.State == Fine) {
			t.Errorf("%s: %+v", name, v)
		}
	}
}

func TestTheLastMinuteIsForgottenAndTheTotalIsNot(t *testing.T) {
	var a Account
	for s := range int64(200) {
		a.Count(now+s*int64(time.Second), End{Known: true}, 1)
	}
	if total, last := a.Read(now + int64(199*time.Second)); total.Known.Answered != 200 || last.Known.Answered != 60 {
		t.Errorf("got %+v and %+v", total, last)
	}
	if total, last := a.Read(now + int64(time.Hour)); total.Known.Answered != 200 || last != (Outcomes{}) || a.seconds != nil {
		t.Errorf("an hour later: %+v and %+v", total, last)
	}
}
