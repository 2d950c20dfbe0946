package ja4

import (
	"crypto/tls"
	"net"
	"runtime"
	"sync"
	"weak"
)

// Connections holds the fingerprint of each open connection. The zero value is
// ready, and safe for concurrent use.
//
// All that a handshake and its requests share, over TCP and QUIC alike, is the
// object that holds the peer's address. So that object is the key, by identity:
// a later connection from the same port is never mistaken for an earlier one, and
// an entry is collected with its connection, however that ends.
type Connections struct{ fingerprints sync.Map }

// Note remembers a handshake, unless it has done so already.
func (c *Connections) Note(hello *tls.ClientHelloInfo) {
	switch peer := hello.Conn.RemoteAddr().(type) {
	case *net.TCPAddr:
		note(c, peer, hello, false)
	case *net.UDPAddr:
		note(c, peer, hello, true)
	}
}

func note[A net.TCPAddr | net.UDPAddr](c *Connections, peer *A, hello *tls.ClientHelloInfo, quic bool) {
	key := weak.Make(peer)
	if _, ok := c.fingerprints.Load(key); !ok {
		c.fingerprints.Store(key, new(Of(hello, quic)))
		runtime.AddCleanup(peer, func(key weak.Pointer[A]) { c.fingerprints.Delete(key) }, key)
	}
}

// Find returns the fingerprint of the connection whose RemoteAddr is peer, or nil.
func (c *Connections) Find(peer net.Addr) *string {
	switch peer := peer.(type) {
	case *net.TCPAddr:
		return find(c, peer)
	case *net.UDPAddr:
		return find(c, peer)
	}
	return nil
}

func find[A net.TCPAddr | net.UDPAddr](c *Connections, peer *A) *string {
	found, _ := c.fingerprints.Load(weak.Make(peer))
	fingerprint, _ := found.(*string)
	return fingerprint
}
