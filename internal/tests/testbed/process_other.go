//go:build !linux

package testbed

import (
	"os"
	"syscall"
)

func endWithParent() *syscall.SysProcAttr { return nil }

func awaitStop(int, os.Signal) error { return nil }

// holdForks does nothing, since elsewhere package net may need the same lock.
func holdForks() (release func()) { return func() {} }

// reloadCaddy is SIGUSR1 on macOS and the BSDs. Windows lacks the name.
const reloadCaddy = syscall.Signal(30)
