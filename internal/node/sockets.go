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

// reportBuffer holds the reports of a busy proxy through a pause of ours. The system may grant less.
const reportBuffer = 4 << 20

// Listen binds a TCP address, or "unix/<path>".
func Listen(address string) (net.Listener, error) {
	path, unix := strings.CutPrefix(address, "unix/")
	if !unix {
		return net.Listen("tcp", address)
	}
	removeStale("unix", path)
	return net.Listen("unix", path)
}

// removeStale removes the socket file that a killed process left behind, but none that is answered on.
func removeStale(network, path string) {
	if info, err := os.Lstat(path); err == nil && info.Mode().Type() == fs.ModeSocket {
		if conn, err := net.DialTimeout(network, path, time.Second); err == nil {
			_ = conn.Close()
		} else if errors.Is(err, syscall.ECONNREFUSED) {
			_ = os.Remove(path) // if this fails, so does binding
		}
	}
}

// reportingListener is a listener with a socket for datagrams beside it: the
// same port in UDP, or the same path with ".log" added.
type reportingListener struct {
	net.Listener
	reports datagramSocket
}

type datagramSocket interface {
	net.PacketConn
	SetReadBuffer(bytes int) error
}

// addReports closes l if it fails.
func addReports(l net.Listener) (_ net.Listener, err error) {
	var reports datagramSocket
	if tcp, ok := l.Addr().(*net.TCPAddr); ok {
		reports, err = net.ListenUDP("udp", net.UDPAddrFromAddrPort(tcp.AddrPort()))
	} else {
		path := l.Addr().String() + ".log"
		removeStale("unixgram", path)
		reports, err = net.ListenUnixgram("unixgram", &net.UnixAddr{Name: path})
	}
	if err != nil {
		return nil, errors.Join(err, l.Close())
	}
	_ = reports.SetReadBuffer(reportBuffer) // the default serves too
	return reportingListener{l, reports}, nil
}

func (l reportingListener) Close() error {
	if file, ok := l.reports.LocalAddr().(*net.UnixAddr); l.reports.Close() == nil && ok {
		_ = os.Remove(file.Name) // else the next start does
	}
	return l.Listener.Close()
}
