package main

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/ccguard/ccguard/internal/tests/testbed"
)

const idleAuthFlag = "idle-auth-server"

// serveIdleAuth is the least that an auth server on net/http can do.
func serveIdleAuth(addr string) error {
	return http.ListenAndServe(addr, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) }))
}

// nginx answers by itself, so that no origin dilutes the difference. `return` would answer before the check.
const nginxServer = `keepalive_requests 1000000;
server { listen %s; %s location / { empty_gif; } }`

// benchNginx runs an nginx for each subject, on the shipped config.
func benchNginx(t testbed.T, e effort) {
	start := func(name, guard, include string) *subject {
		addr := testbed.FreeAddr(t)
		testbed.StartNginx(t, testbed.NginxOptions{
			Guard: guard, HTTP: fmt.Sprintf(nginxServer, addr, include), Listens: []string{addr},
			Edit: func(name, text string) string {
				if include == "" && name == "http.conf" {
					return "access_log off;"
				}
				// Fail closed, so that a check which is not answered spoils the run.
				return strings.Replace(text, "error_page 502 504", "#", 1)
			},
		})
		return &subject{name: name, run: wrk(t, addr, manyClients)}
	}
	const guarded = "include ccguard/server.conf;"
	subjects := []*subject{
		start("Alone", "", ""),
		start("With a server that does nothing", startIdle(t, idleAuthFlag).addr, guarded),
		start("With ccguard", startCcguard(t, "forward_auth").addr, guarded),
	}
	interleave(t, e, subjects)
	printProxy("nginx", e, subjects)
}
