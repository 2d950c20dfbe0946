package main

import (
	_ "embed"
	"fmt"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/ccguard/ccguard/internal/tests/testbed"
)

// inFlight is the number of connections or streams, each with one request at a time.
const inFlight = 64

// rules is the policy under test: a limit for all requests, and a matcher to get past.
const rules = `policy default {
	rule clients {
		sliding_window 100/1m
	}
	rule login {
		match {
			method POST
			path /login*
		}
		sliding_log 5/1m
	}
}
`

const target = "/articles/how-it-works?page=2"

// What a script accepts, and what a browser does when it asks for a page.
const (
	anything   = "*/*"
	navigation = "text/html,application/xhtml+xml,application/xml;q=0.9,image/avif,image/webp,*/*;q=0.8"
)

// browserHeaders go with every request.
var browserHeaders = [][2]string{
	{"user-agent", "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0 Safari/537.36"},
	{"accept", anything},
	{"accept-encoding", "gzip, deflate, br, zstd"},
	{"accept-language", "en-US,en;q=0.9"},
	{"cookie", "session=5f0c1c0de4b0a1b2c3d4e5f60718293a; theme=dark"},
	{"referer", "https://www.example.com/articles/"},
}

// A crowd is the clients that take turns. Too few requests are sent for any of
// manyClients to reach the limit, while oneClient is over it at once.
type crowd int

const (
	oneClient   crowd = 1
	manyClients crowd = 100_000
	newClients  crowd = 1<<24 - 1
)

//go:embed traffic.lua
var wrkScript string

// wrk returns a function that loads a server for a time, and carries on through
// the crowd where it left off.
func wrk(t testbed.T, addr string, clients crowd) func(time.Duration) sample {
	return wrkAccepting(t, addr, clients, anything)
}

// wrkAccepting is wrk with another Accept header.
func wrkAccepting(t testbed.T, addr string, clients crowd, accept string) func(time.Duration) sample {
	script := testbed.WriteFile(t, filepath.Join(t.TempDir(), "traffic.lua"), wrkScript)
	next := 0
	return func(d time.Duration) (s sample) {
		args := []string{"-t1", "-c", strconv.Itoa(inFlight), "-d", strconv.Itoa(max(1, int(d.Seconds()))), "-s", script}
		for _, h := range browserHeaders {
			args = append(args, "-H", h[0]+": "+h[1])
		}
		args = append(args, "-H", "accept: "+accept) // wrk keeps the last value of a name
		args = append(args, "http://"+addr+target, "--", strconv.Itoa(next), strconv.Itoa(int(clients)))
		out, err := exec.Command(testbed.Program(t, "wrk"), args...).CombinedOutput()
		_, result, _ := strings.Cut(string(out), "result:")
		var failed int
		if _, scanErr := fmt.Sscan(result, &s.requests, &s.refused, &failed, &s.elapsed, &s.p99); err != nil || scanErr != nil || failed > 0 {
			t.Fatalf("wrk failed (%v):\n%s", err, out)
		}
		next += s.requests + inFlight + 1
		return s
	}
}
