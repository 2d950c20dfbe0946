package cluster

import (
	"context"
	"crypto/tls"
	"maps"
	"net"
	"slices"
	"time"

	"github.com/redis/rueidis"
)

const (
	// retryPause separates attempts to connect.
	retryPause = 500 * time.Millisecond
	// The pause after a session fails starts at shortestPause, as one slow answer
	// is the usual cause. It doubles up to longestPause while sessions fail before
	// they are steady, which spares an overloaded server and the log.
	shortestPause = 100 * time.Millisecond
	longestPause  = 2 * time.Second
	steady        = 10 * time.Second
)

// keepConnected runs one session after another. Each has a new client, which
// asks afresh which server is master of what.
func (c *Cluster) keepConnected(life context.Context) {
	defer close(c.closed)
	var members []string
	backoff := shortestPause
	for {
		s, pause := c.newSession(life), retryPause
		if err := s.start(members); err != nil {
			s.fail(err)
		} else {
			if s.clustered {
				members = slices.Collect(maps.Keys(s.client.Nodes()))
			}
			began := time.Now()
			s.serve()
			if time.Since(began) > steady {
				backoff = shortestPause
			}
			pause, backoff = backoff, min(2*backoff, longestPause)
		}
		s.end()
		select {
		case <-c.closing.Done():
			return
		case <-time.After(pause):
		}
	}
}

// connect reaches a Cluster through any of its former members too, since the one in the URL may be gone.
func (s *session) connect(members []string) (err error) {
	options := s.options
	options.InitAddress = slices.Compact(slices.Sorted(slices.Values(slices.Concat(options.InitAddress, members))))
	dial := options.DialCtxFn // set for a unix socket
	if dial == nil {
		dial = dialTCP
	}
	// The client waits for a silent server even when it is closed, so its connections end with the session.
	options.DialCtxFn = func(_ context.Context, addr string, dialer *net.Dialer, config *tls.Config) (net.Conn, error) {
		conn, err := dial(s.ctx, addr, dialer, config)
		if err == nil {
			context.AfterFunc(s.ctx, func() { _ = conn.Close() })
		}
		return conn, err
	}
	if s.client, err = rueidis.NewClient(options); err == nil {
		s.clustered = s.client.Mode() == rueidis.ClientModeCluster
	}
	return err
}

func dialTCP(ctx context.Context, addr string, dialer *net.Dialer, config *tls.Config) (net.Conn, error) {
	if config != nil {
		return (&tls.Dialer{NetDialer: dialer, Config: config}).DialContext(ctx, "tcp", addr)
	}
	return dialer.DialContext(ctx, "tcp", addr)
}
