package testbed

import (
	"os"
	"syscall"
)

// endWithParent keeps a test that crashes or is interrupted from leaving servers behind.
func endWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }

// awaitStop waits for SIGSTOP to take effect. One thread takes the signal, and until that is scheduled the others work on.
func awaitStop(pid int, sent os.Signal) (err error) {
	if sent == syscall.SIGSTOP {
		_, err = syscall.Wait4(pid, nil, syscall.WUNTRACED, nil)
	}
	return err
}

func holdForks() (release func()) {
	syscall.ForkLock.RLock()
	return syscall.ForkLock.RUnlock
}

const reloadCaddy = syscall.SIGUSR1
