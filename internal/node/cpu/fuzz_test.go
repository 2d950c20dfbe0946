package cpu

import (
	"testing"
	"testing/fstest"
	"time"
)

func FuzzKernelFiles(f *testing.F) {
	f.Add("0::/a/b\n", "50000 100000\n", "usage_usec 7\n", "cpu 1 2 3 4 5 6 7 8 9\n")
	f.Add("3:cpu,cpuacct:/../a\n", "max 100000", "", "cpu")
	f.Fuzz(func(t *testing.T, groups, quota, usage, machine string) {
		m := NewMeter(fstest.MapFS{
			"proc/self/cgroup": {Data: []byte(groups)}, "proc/stat": {Data: []byte(machine)},
			"sys/fs/cgroup/a/cpu.max": {Data: []byte(quota)}, "sys/fs/cgroup/a/cpu.stat": {Data: []byte(usage)},
		})
		for _, elapsed := range []time.Duration{0, time.Second} {
			if m.Sample(elapsed) == nil && (m.Percent() < 0 || m.Percent() > 100) {
				t.Errorf("%v%% is in use", m.Percent())
			}
		}
	})
}
