package caddymodule

import (
	"crypto/tls"
	"net"
	"net/netip"
	"sync"
)

// A screenedListener accepts only the connections of peers that are not shut out.
//
// After proxy_protocol a connection's address is known only once its peer has sent
// it, so such a one is judged on a goroutine of its own. It is handed on unwrapped,
// since servers look at a connection's type for TLS and for sendfile.
type screenedListener struct {
	net.Listener
	shutsOut func(netip.Addr) bool

	start, stop sync.Once
	results     chan accepted
	closed      chan struct{}
}

type accepted struct {
	conn net.Conn
	err  error
}

func newScreenedListener(inner net.Listener, shutsOut func(netip.Addr) bool) *screenedListener {
	return &screenedListener{Listener: inner, shutsOut: shutsOut, results: make(chan accepted), closed: make(chan struct{})}
}

func (l *screenedListener) Accept() (net.Conn, error) {
	l.start.Do(func() { go l.acceptAll() })
	select {
	case r := <-l.results:
		return r.conn, r.err
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *screenedListener) Close() error {
	l.stop.Do(func() { close(l.closed) })
	return l.Listener.Close()
}

// acceptAll waits for each error to be taken, so that the server's pause after one is its own too.
func (l *screenedListener) acceptAll() {
	for {
		switch conn, err := l.Listener.Accept(); {
		case err != nil:
			if !l.deliver(accepted{err: err}) {
				return
			}
		case socketOf(conn) != nil:
			l.screen(conn)
		default:
			go l.screen(conn)
		}
	}
}

// socketOf returns nil unless conn is a TCP connection, or TLS directly over one.
func socketOf(conn net.Conn) *net.TCPConn {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	socket, _ := conn.(*net.TCPConn)
	return socket
}

func (l *screenedListener) screen(conn net.Conn) {
	peer, _ := conn.RemoteAddr().(*net.TCPAddr) // nil, which has no address, on a unix socket
	if !l.shutsOut(peer.AddrPort().Addr().Unmap().WithZone("")) && l.deliver(accepted{conn: conn}) {
		return
	}
	if socket := socketOf(conn); socket != nil {
		_ = socket.SetLinger(0) // a reset leaves the kernel nothing to remember
	}
	_ = conn.Close()
}

// deliver reports whether Accept has returned r.
func (l *screenedListener) deliver(r accepted) bool {
	select {
	case l.results <- r:
		return true
	case <-l.closed:
		return false
	}
}
