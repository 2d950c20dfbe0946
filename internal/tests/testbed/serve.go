package testbed

import (
	"errors"
	"strings"
	"syscall"
)

// ServeProcess is a running `ccguard serve`.
type ServeProcess struct{ *Process }

// StartServe runs `ccguard serve` on a rule file, and waits for the addresses
// that the file has it listen on.
func StartServe(t T, ruleFile string, env []string, listens ...string) *ServeProcess {
	t.Helper()
	return &ServeProcess{Start(t, Command{
		Path:    Program(t, "ccguard"),
		Args:    []string{"serve", "--config", ruleFile, "--drain-delay", "0"},
		Env:     env,
		Listens: listens,
	})}
}

// Reload has the rule file read again, and returns the log line if that failed.
func (s *ServeProcess) Reload() error {
	s.t.Helper()
	seen := len(s.Log())
	s.Signal(syscall.SIGHUP)
	var failure error
	s.until("ccguard to reload", func() bool {
		for line := range strings.Lines(s.output.from(seen)) {
			if strings.Contains(line, "reload failed") {
				failure = errors.New(line)
				return true
			}
			if strings.Contains(line, "reloaded") {
				return true
			}
		}
		return false
	})
	return failure
}
