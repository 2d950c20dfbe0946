// Command sites measures what many idle sites cost in real Caddy, beside the same
// sites without ccguard, and prints a Markdown table. It sends requests only to
// servers that it starts on loopback.
package main

import (
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/prometheus/procfs"

	"github.com/ccguard/ccguard/internal/tests/testbed"
)

const paths = 50

// A cost is that of one Caddy, once its sites have been visited and are idle.
type cost struct {
	resident, series int
	cpuPercent       float64
	written          uint64
	reload           time.Duration
}

func main() {
	settle := flag.Duration("settle", 70*time.Second, "the time in which what the requests have taught is saved")
	idle := flag.Duration("idle", 70*time.Second, "the idle time that is measured")
	only := flag.Int("sites", 0, "measure this number of sites, in place of 200 and 2,000")
	flag.Parse()
	counts := []int{200, 2000}
	if *only > 0 {
		counts = []int{*only}
	}
	fmt.Printf("\n### Idle sites\n\nEach site has a bare `ccguard` and has served %d paths. Measured over %v, from %v after the last request.\n\n", paths, *idle, *settle)
	fmt.Println("| Sites | Caddy | Resident, MiB | Over plain, MiB | CPU, % of a core | Bytes written | Series | Reload, s |\n|--:|---|--:|--:|--:|--:|--:|--:|")
	for _, sites := range counts {
		var plain cost
		for _, directive := range []string{"", "ccguard"} {
			var c cost
			if err := testbed.Run(func(t testbed.T) { c = measure(t, sites, directive, *settle, *idle) }); err != nil {
				log.Fatal(err)
			}
			name := "With ccguard"
			if directive == "" {
				plain, name = c, "Plain"
			}
			const mib = 1 << 20
			fmt.Printf("| %d | %s | %d | %d | %.2f | %d | %d | %.2f |\n",
				sites, name, c.resident/mib, (c.resident-plain.resident)/mib, c.cpuPercent, c.written, c.series, c.reload.Seconds())
		}
	}
}

func measure(t testbed.T, sites int, directive string, settle, idle time.Duration) (c cost) {
	addr := testbed.FreeAddr(t)
	_, port, _ := net.SplitHostPort(addr)
	var config strings.Builder
	for i := range sites {
		fmt.Fprintf(&config, "http://site%d.test:%s {\n%s\nrespond ok\n}\n", i, port, directive)
	}
	caddy := testbed.StartCaddy(t, testbed.CaddyOptions{Sites: config.String()})
	client := testbed.NewClient()
	defer client.Close()
	do := func(addr string, r testbed.Request) string {
		response, err := client.Do(addr, r)
		if err != nil || response.Status != http.StatusOK {
			t.Fatalf("%s: %v, status %d", r.Path, err, response.Status)
		}
		return response.Body
	}
	for i := range sites {
		for p := range paths {
			do(addr, testbed.Request{Host: fmt.Sprintf("site%d.test", i), Path: fmt.Sprintf("/page-%c%c", 'a'+p/26, 'a'+p%26)})
		}
	}

	time.Sleep(settle)
	before, written := caddy.Usage(), writtenBy(t, caddy.PID())
	time.Sleep(idle)
	after := caddy.Usage()
	c.resident, c.cpuPercent, c.written = after.Resident, 100*float64(after.CPU-before.CPU)/float64(idle), writtenBy(t, caddy.PID())-written
	c.series = strings.Count(do(caddy.Admin, testbed.Request{Path: "/metrics"}), "\nccguard_")

	loaded, began := do(caddy.Admin, testbed.Request{Path: "/config/"}), time.Now()
	do(caddy.Admin, testbed.Request{
		Method: http.MethodPost, Path: "/load", Body: loaded,
		Header: http.Header{"Content-Type": {"application/json"}, "Cache-Control": {"must-revalidate"}},
	})
	c.reload = time.Since(began)
	return c
}

// writtenBy returns the bytes that a process has sent to storage.
func writtenBy(t testbed.T, pid int) uint64 {
	proc, err := procfs.NewProc(pid)
	var io procfs.ProcIO
	if err == nil {
		io, err = proc.IO()
	}
	if err != nil {
		t.Fatalf("%v", err)
	}
	return io.WriteBytes
}
