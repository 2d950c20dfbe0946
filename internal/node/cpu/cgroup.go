package cpu

import (
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"
)

const cgroupMount = "sys/fs/cgroup"

// readCgroup reads the group with the tightest quota among this process's
// cgroup and those above it. A container sees its own group at the top of the
// mount, so walking up also finds that one.
func readCgroup(root fs.FS, elapsed time.Duration) (r reading, limited bool) {
	tightest := 0.0
	for line := range strings.Lines(contents(root, "proc/self/cgroup")) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3) // hierarchy, controllers, group
		if len(fields) < 3 {
			continue
		}
		read := readV2
		if slices.Contains(strings.Split(fields[1], ","), "cpu") {
			read = readV1
		} else if fields[1] != "" {
			continue
		}
		for group := path.Join("/", fields[2]); ; group = path.Dir(group) {
			if cores, used := read(root, group); cores > 0 && (!limited || cores < tightest) {
				tightest, limited = cores, true
				r = reading{source: fmt.Sprint(group, " ", cores), used: used, available: cores * elapsed.Seconds()}
			}
			if group == "/" {
				break
			}
		}
	}
	return r, limited
}

// readV2 returns a group's quota in cores, or 0, and the seconds that it has used.
func readV2(root fs.FS, group string) (cores, used float64) {
	quota, period, _ := strings.Cut(contents(root, cgroupMount, group, "cpu.max"), " ")
	if number(quota) <= 0 {
		return 0, 0
	}
	_, rest, _ := strings.Cut(contents(root, cgroupMount, group, "cpu.stat"), "usage_usec ")
	micros, _, _ := strings.Cut(rest, "\n")
	return number(quota) / number(period), number(micros) / 1e6
}

// readV1 is readV2 for the older layout.
func readV1(root fs.FS, group string) (cores, used float64) {
	quota := number(contents(root, cgroupMount, "cpu", group, "cpu.cfs_quota_us"))
	if quota <= 0 {
		return 0, 0
	}
	period := number(contents(root, cgroupMount, "cpu", group, "cpu.cfs_period_us"))
	return quota / period, number(contents(root, cgroupMount, "cpuacct", group, "cpuacct.usage")) / 1e9
}

// contents returns a file's text, or "" if there is no such file.
func contents(root fs.FS, elem ...string) string {
	text, _ := fs.ReadFile(root, path.Join(elem...))
	return string(text)
}
