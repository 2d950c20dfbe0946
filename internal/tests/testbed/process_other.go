//go:build !linux

package testbed

import "syscall"

func endWithParent() *syscall.SysProcAttr { return nil }

// reloadCaddy is SIGUSR1 on macOS and the BSDs. Windows lacks the name.
const reloadCaddy = syscall.Signal(30)
