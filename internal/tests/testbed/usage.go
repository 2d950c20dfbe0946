package testbed

import (
	"time"

	"github.com/prometheus/procfs"
)

// Usage is what a process has taken from the machine.
type Usage struct {
	CPU         time.Duration
	Resident    int // bytes
	Descriptors int
}

// Usage reads the process's usage from /proc.
func (p *Process) Usage() Usage {
	p.t.Helper()
	proc, err := procfs.NewProc(p.PID())
	must(p.t, err)
	stat, err := proc.Stat()
	must(p.t, err)
	descriptors, err := proc.FileDescriptorsLen()
	must(p.t, err)
	return Usage{
		CPU:         time.Duration(stat.CPUTime() * float64(time.Second)),
		Resident:    stat.ResidentMemory(),
		Descriptors: descriptors,
	}
}
