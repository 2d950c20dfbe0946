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

// probes answers a kubelet, which has no token and names the pod's address as Host.
// Neither Redis nor the disk counts: requests are decided without them.
type probes struct {
	next    http.Handler
	leaving atomic.Bool
}

func (p *probes) Drain() { p.leaving.Store(true) }

func (p *probes) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	status := http.StatusOK
	switch r.URL.Path {
	case "/healthz":
	case "/readyz":
		if p.leaving.Load() {
			status = http.StatusServiceUnavailable
		}
	default:
		p.next.ServeHTTP(w, r)
		return
	}
	w.Header().Set("Cache-Control", "no-store")
	http.Error(w, http.StatusText(status), status)
}
