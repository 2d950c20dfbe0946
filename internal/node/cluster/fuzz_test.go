package cluster

import (
	"encoding/json"
	"strings"
	"testing"
)

func FuzzURLErrorsHideThePassword(f *testing.F) {
	f.Add("redis://u:", "@db:6379/1?addr=b:1&master_set=m")
	f.Add("unix://:", "@/run/redis.sock")
	f.Fuzz(func(t *testing.T, before, after string) {
		if strings.Contains(before+after, "tls") || strings.Contains(before+after, "%") && strings.Contains(before, "rediss") {
			return // it would read whatever file the fuzzer names
		}
		if _, err := parseURL(before + "hunter2" + after); err != nil && strings.Contains(err.Error(), "hunter2") {
			t.Error(err)
		}
	})
}

func FuzzAnEntrySurvivesBeingPassedOn(f *testing.F) {
	f.Add([]byte(`{"kind":"ban","node":"a","policy":"p","key":"2001:db8::/64","client":"2001:db8::1","until":9,"forget":9}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		var e, again entry
		if json.Unmarshal(text, &e) != nil {
			return
		}
		written, err := json.Marshal(e)
		if err != nil || json.Unmarshal(written, &again) != nil || again.ban(0) != e.ban(0) {
			t.Errorf("%s became %s (%v)", text, written, err)
		}
	})
}
