package core

import (
	"errors"
	"net"
	"runtime"
	"sync"
)

// hijackedConn tells of its closing, since a WebSocket may outlive the handler that opened it.
type hijackedConn struct {
	net.Conn
	mu     sync.Mutex
	closed bool
	notify func()
}

// onClose calls f once: when the connection is closed, or else when it has been dropped.
func (c *hijackedConn) onClose(f func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		f()
		return
	}
	c.notify = sync.OnceFunc(f)
	runtime.AddCleanup(c, func(notify func()) { notify() }, c.notify)
}

func (c *hijackedConn) Close() error {
	c.mu.Lock()
	if c.closed = true; c.notify != nil {
		c.notify()
	}
	c.mu.Unlock()
	return c.Conn.Close()
}

// CloseWrite lets a proxy pass on the end of one direction.
func (c *hijackedConn) CloseWrite() error {
	if conn, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return conn.CloseWrite()
	}
	return errors.ErrUnsupported
}

// NetConn returns the server's own connection, as that of crypto/tls does.
func (c *hijackedConn) NetConn() net.Conn { return c.Conn }
