//go:build unix

package statefile

import (
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"
)

// delegated runs the test in a child process, where limitFiles cannot hit the
// files of `go test` itself. It returns false in that child.
func delegated(t *testing.T) bool {
	const marker = "STATEFILE_TEST_CHILD"
	if os.Getenv(marker) != "" {
		return false
	}
	child := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), marker+"=1")
	if output, err := child.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, output)
	}
	return true
}

// limitFiles stands in for a full disk, which takes privileges to make: the
// kernel fails every write past the given size.
func limitFiles(t *testing.T, size uint64) (lift func()) {
	var old syscall.Rlimit
	must(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &old))
	must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: size, Max: old.Max}))
	lift = func() { must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &old)) }
	t.Cleanup(lift)
	return lift
}

func TestFullDiskLosesNothingOnceThereIsRoom(t *testing.T) {
	if delegated(t) {
		return
	}
	p := start(t, t.TempDir())
	p.ban(0, 2, time.Hour)
	must(t, p.Sync())
	lift := limitFiles(t, uint64(len(read(t, p.path))))
	p.ban(2, 1000, time.Hour)
	p.engine.Unban("", client(0))
	p.expectOneComplaint("file too large")
	lift()
	p.expectOnDisk(1002)
}

func TestFullDiskAtFirstStartLeavesNoDamagedFile(t *testing.T) {
	if delegated(t) {
		return
	}
	dir := t.TempDir()
	lift := limitFiles(t, 5000)
	p := start(t, dir)
	p.expectOneComplaint("file too large")
	lift()
	p.expectOnDisk(3)
}
