package node

import (
	"errors"
	"io/fs"
	"net"
	"os"
	"strings"
	"syscall"
	"time"
)

// Listen binds a TCP address, or "unix/<path>".
func Listen(address string) (net.Listener, error) {
	path, unix := strings.CutPrefix(address, "unix/")
	if !unix {
		return net.Listen("tcp", address)
	}
	removeStale(path)
	return net.Listen("unix", path)
}

// removeStale removes the socket file that a killed process left behind, but none that is answered on.
func removeStale(path string) {
	if info, err := os.Lstat(path); err == nil && info.Mode().Type() == fs.ModeSocket {
		if conn, err := net.DialTimeout("unix", path, time.Second); err == nil {
			_ = conn.Close()
		} else if errors.Is(err, syscall.ECONNREFUSED) {
			_ = os.Remove(path) // if this fails, so does binding
		}
	}
}
