package main

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/ccguard/ccguard/internal/tests/testbed"
)

// connecting is how many clients open connections at once.
const connecting = 16

// benchConnections measures what a new TLS connection with one request costs Caddy.
func benchConnections(t testbed.T, e effort) {
	const wrapper, denied, other = "servers {\nlistener_wrappers {\nccguard default\ntls\n}\n}\n", "deny 127.0.0.1\n", "deny 192.0.2.1\n"
	var subjects []*subject
	for _, row := range []struct {
		name, servers, policy string
		status                int // 0 for none
	}{
		{"Denied, with 403", "", denied, http.StatusForbidden},
		{"Denied, by the listener wrapper", wrapper, denied, 0},
		{"Admitted", "", other, http.StatusOK},
		{"Admitted, past the wrapper and a `ja4` rule", wrapper, other + "rule r {\nkey ja4\nsliding_window 1000000000/1m\n}\n", http.StatusOK},
	} {
		addr := testbed.FreeAddr(t)
		caddy := testbed.StartCaddy(t, testbed.CaddyOptions{
			Global: row.servers + "ccguard {\npolicy default {\n" + row.policy + "}\n}",
			Sites:  fmt.Sprintf("https://%s {\ntls internal\nccguard default\nrespond ok\n}", addr),
			Env:    oneCore,
		})
		caddy.WaitLog("certificate obtained successfully")
		subjects = append(subjects, &subject{name: row.name, server: caddy.Process, run: connect(t, addr, row.status), refuses: row.status != http.StatusOK})
	}
	interleave(t, e, subjects)

	printHead("Caddy, a new TLS connection",
		fmt.Sprintf("Caddy on one core with an ECDSA certificate, and %d Go clients that send one request on each connection. %v", connecting, e),
		"Peer", "CPU µs a connection", "× the first")
	for _, s := range subjects {
		fmt.Printf("| %s | %.1f | %s |\n", s.name, s.median(sample.cpuMicros), s.ratio(subjects[0], sample.cpuMicros))
	}
}

// connect returns a function that opens connections for a time. Nearly all must end in the given status.
func connect(t testbed.T, addr string, want int) func(time.Duration) sample {
	return func(d time.Duration) sample {
		var all, expected atomic.Int64
		var clients sync.WaitGroup
		start := time.Now()
		for range connecting {
			clients.Go(func() {
				for ; time.Since(start) < d; all.Add(1) {
					if statusOverTLS(addr) == want {
						expected.Add(1)
					}
				}
			})
		}
		clients.Wait()
		s := sample{requests: int(all.Load()), elapsed: time.Since(start)}
		if want != http.StatusOK {
			s.refused = int(expected.Load())
		} else if expected.Load() < all.Load()*9/10 {
			t.Fatalf("only %d of %d connections were served", expected.Load(), all.Load())
		}
		return s
	}
}

// statusOverTLS returns 0 if the server breaks the connection off before the handshake ends, and -1 for any other failure.
func statusOverTLS(addr string) int {
	const patience = 10 * time.Second
	raw, err := net.DialTimeout("tcp", addr, patience)
	if errors.Is(err, syscall.ECONNRESET) {
		return 0
	} else if err != nil {
		return -1
	}
	defer raw.Close()
	conn := tls.Client(raw, &tls.Config{InsecureSkipVerify: true})
	if raw.SetDeadline(time.Now().Add(patience)) != nil || conn.Handshake() != nil {
		return 0
	}
	_, _ = io.WriteString(conn, "GET / HTTP/1.1\r\nHost: "+addr+"\r\nConnection: close\r\n\r\n") // a failure leaves no answer
	answer, _ := io.ReadAll(conn)
	status := -1
	_, _ = fmt.Sscan(strings.TrimPrefix(string(answer), "HTTP/1.1"), &status)
	return status
}
