package node

import (
	"net/http"
	"sync/atomic"
)

// drainer is a Server that has health checks.
type drainer interface {
	// Drain fails them, and changes nothing else.
	Drain()
}

// Leave fails /readyz and gRPC health, so that callers turn to other replicas before Close.
func (n *Node) Leave() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, e := range n.endpoints {
		if server, ok := e.server.(drainer); ok {
			server.Drain()
		}
	}
}

// warm reports whether the node has what the fleet knows, if it is in one.
func (n *Node) warm() bool {
	c := n.cluster.Load()
	return c == nil || c.Warm()
}

// probes answers a kubelet, which has no token and names the pod's address as Host.
// An outage of Redis or the disk fails neither: requests are decided without them.
type probes struct {
	next http.Handler
	warm func() bool
	// joined keeps a reload from making a node that serves unready.
	joined, leaving atomic.Bool
}

func (p *probes) Drain() { p.leaving.Store(true) }

func (p *probes) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	status := http.StatusOK
	switch r.URL.Path {
	case "/healthz":
	case "/readyz":
		if p.warm() {
			p.joined.Store(true)
		}
		if !p.joined.Load() || p.leaving.Load() {
			status = http.StatusServiceUnavailable
		}
	default:
		p.next.ServeHTTP(w, r)
		return
	}
	w.Header().Set("Cache-Control", "no-store")
	http.Error(w, http.StatusText(status), status)
}
