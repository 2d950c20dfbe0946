//go:build !unix

package main

import (
	"errors"
	"syscall"
)

func shrinkBuffers(string, string, syscall.RawConn) error { return errors.ErrUnsupported }
