package cluster

import (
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
