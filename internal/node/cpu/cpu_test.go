package cpu

import (
	"maps"
	"math"
	"os"
	"runtime"
	"testing"
	"testing/fstest"
	"time"
)

type files map[string]string

func (f files) writeTo(root fstest.MapFS) {
	for name, text := range f {
		root[name] = &fstest.MapFile{Data: []byte(text)}
	}
}

func TestShareBetweenSamplesOneSecondApart(t *testing.T) {
	for name, tc := range map[string]struct {
		before, after files
		want          float64
	}{
		"no quota is the machine, with iowait idle and guest time counted once": {
			before: files{"proc/self/cgroup": "0::/app\n", "sys/fs/cgroup/app/cpu.max": "max 100000\n"},
			want:   30,
		},
		"a container's quota": {
			before: files{"proc/self/cgroup": "0::/\n", "sys/fs/cgroup/cpu.max": "50000 100000\n", "sys/fs/cgroup/cpu.stat": "usage_usec 1000000\nuser_usec 7\n"},
			after:  files{"sys/fs/cgroup/cpu.stat": "usage_usec 1400000\nuser_usec 9\n"},
			want:   80,
		},
		"a parent's tighter quota": {
			before: files{
				"proc/self/cgroup":              "0::/pod/app\n",
				"sys/fs/cgroup/pod/app/cpu.max": "400000 100000\n", "sys/fs/cgroup/pod/app/cpu.stat": "usage_usec 0\n",
				"sys/fs/cgroup/pod/cpu.max": "200000 100000\n", "sys/fs/cgroup/pod/cpu.stat": "usage_usec 0\n",
			},
			after: files{"sys/fs/cgroup/pod/cpu.stat": "usage_usec 1000000\n"},
			want:  50,
		},
		"version 1, in a container that is told the host's path": {
			before: files{
				"proc/self/cgroup":                   "5:cpuset:/x\n4:cpu,cpuacct:/docker/abc\n0::/\n",
				"sys/fs/cgroup/cpu/cpu.cfs_quota_us": "200000\n", "sys/fs/cgroup/cpu/cpu.cfs_period_us": "100000\n",
				"sys/fs/cgroup/cpuacct/cpuacct.usage": "0\n",
			},
			after: files{"sys/fs/cgroup/cpuacct/cpuacct.usage": "1500000000\n"},
			want:  75,
		},
		"version 1 without a quota": {
			before: files{"proc/self/cgroup": "4:cpu:/\n", "sys/fs/cgroup/cpu/cpu.cfs_quota_us": "-1\n"},
			want:   30,
		},
		"a resized quota is no spike": {
			before: files{"proc/self/cgroup": "0::/\n", "sys/fs/cgroup/cpu.max": "100000 100000\n", "sys/fs/cgroup/cpu.stat": "usage_usec 0\n"},
			after:  files{"sys/fs/cgroup/cpu.max": "200000 100000\n", "sys/fs/cgroup/cpu.stat": "usage_usec 900000\n"},
			want:   0,
		},
	} {
		t.Run(name, func(t *testing.T) {
			before := files{"proc/stat": "cpu  100 0 100 700 100 0 0 0 50 0\ncpu0 1 1 1 1\n"}
			after := files{"proc/stat": "cpu  140 0 110 830 110 0 5 5 90 0\ncpu0 1 1 1 1\n"}
			maps.Copy(before, tc.before)
			maps.Copy(after, tc.after)
			root := fstest.MapFS{}
			m := NewMeter(root)
			for i, state := range []files{before, after} {
				state.writeTo(root)
				if err := m.Sample(time.Duration(i+1) * time.Second); err != nil {
					t.Fatal(err)
				}
			}
			if got := m.Percent(); math.Abs(got-tc.want) > 1e-6 {
				t.Errorf("got %v%%, want %v%%", got, tc.want)
			}
		})
	}
}

func TestSystemWithoutProcIsAnErrorAndNeverBusy(t *testing.T) {
	m := NewMeter(fstest.MapFS{})
	if err := m.Sample(time.Second); err == nil || m.Percent() != 0 {
		t.Errorf("got %v%% and error %v", m.Percent(), err)
	}
}

func TestSeesRealWork(t *testing.T) {
	m, start := NewMeter(os.DirFS("/")), time.Now()
	for m.Percent() == 0 { // the loop itself is the work
		if err := m.Sample(time.Since(start)); err != nil {
			if runtime.GOOS != "linux" {
				return
			}
			t.Fatal(err)
		}
		if time.Since(start) > 10*time.Second {
			t.Fatal("a busy loop shows as 0%")
		}
	}
}
