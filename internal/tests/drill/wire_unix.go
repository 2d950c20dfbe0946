//go:build unix

package main

import (
	"errors"
	"syscall"
)

// shrinkBuffers gives a connection the segments of a real network and a small
// window. Loopback would otherwise buffer megabytes, and hide a slow reader.
func shrinkBuffers(_, _ string, conn syscall.RawConn) error {
	const segment, window = 1400, 32 << 10
	var failure error
	err := conn.Control(func(fd uintptr) {
		failure = errors.Join(
			syscall.SetsockoptInt(int(fd), syscall.IPPROTO_TCP, syscall.TCP_MAXSEG, segment),
			syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_RCVBUF, window))
	})
	return errors.Join(err, failure)
}
