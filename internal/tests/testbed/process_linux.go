package testbed

import "syscall"

// endWithParent keeps a test that crashes or is interrupted from leaving servers behind.
func endWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }

const reloadCaddy = syscall.SIGUSR1
