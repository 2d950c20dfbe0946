// Package cpu measures how busy the processors are: against the cgroup's quota
// where there is one, and over the whole machine otherwise. It reads Linux's
// /proc and /sys, and reports an error on other systems.
package cpu

import (
	"fmt"
	"io/fs"
	"math"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
)

// Meter holds the share of CPU that was in use between the last two samples.
type Meter struct {
	root    fs.FS
	last    reading
	percent atomic.Uint64 // float64 bits
}

// reading is a pair of running totals in one unit. Only readings of one source
// can be compared.
type reading struct {
	source          string
	used, available float64
}

// NewMeter returns a meter for the system whose root folder is root.
func NewMeter(root fs.FS) *Meter { return &Meter{root: root} }

// Percent returns 0 to 100. It is cheap, and safe to call during Sample.
func (m *Meter) Percent() float64 { return math.Float64frombits(m.percent.Load()) }

// Sample takes a reading. elapsed is the time since any fixed moment. The quota
// is looked up each time, since a container can be resized while it runs.
func (m *Meter) Sample(elapsed time.Duration) error {
	now, limited := readCgroup(m.root, elapsed)
	var err error
	if !limited {
		now, err = readMachine(m.root)
	}
	percent := 0.0
	if now.source == m.last.source && now.available > m.last.available {
		percent = 100 * (now.used - m.last.used) / (now.available - m.last.available)
	}
	m.last = now
	m.percent.Store(math.Float64bits(min(max(percent, 0), 100)))
	return err
}

// The columns of the first line of /proc/stat. Guest time, which follows steal,
// is already part of user time.
const (
	idleColumn   = 4
	iowaitColumn = 5
	stealColumn  = 8
)

func readMachine(root fs.FS) (reading, error) {
	text, err := fs.ReadFile(root, "proc/stat")
	if err != nil {
		return reading{}, fmt.Errorf("CPU use is read from Linux's /proc: %w", err)
	}
	line, _, _ := strings.Cut(string(text), "\n")
	columns := strings.Fields(line)
	if len(columns) <= stealColumn {
		return reading{}, fmt.Errorf("/proc/stat starts with %q, not with CPU times", line)
	}
	r := reading{source: "machine"}
	for i := 1; i <= stealColumn; i++ {
		ticks := number(columns[i])
		r.available += ticks
		if i != idleColumn && i != iowaitColumn {
			r.used += ticks
		}
	}
	return r, nil
}

// number returns 0 for anything that is not a number, such as a quota of "max".
func number(s string) float64 {
	n, _ := strconv.ParseFloat(strings.TrimSpace(s), 64)
	return n
}
