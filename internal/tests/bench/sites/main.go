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

// A server is one Caddy, with what it costs once its sites have been visited and are idle.
type server struct {
	*testbed.CaddyProcess
	do       func(addr string, r testbed.Request) string
	resident int
	cpu      time.Duration
	written  uint64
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
	if err := testbed.Run(func(t testbed.T) { compare(t, counts, *settle, *idle) }); err != nil {
		log.Fatal(err)
	}
}

// compare has all the Caddies wait at the same time. The largest with ccguard is visited last, and so waits least.
func compare(t testbed.T, counts []int, settle, idle time.Duration) {
	var all []*server
	for _, sites := range counts {
		all = append(all, visit(t, sites, ""), visit(t, sites, "ccguard"))
	}
	time.Sleep(settle)
	for _, s := range all {
		s.cpu, s.written = s.Usage().CPU, writtenBy(t, s.PID())
	}
	time.Sleep(idle)
	for _, s := range all {
		after := s.Usage()
		s.resident, s.cpu, s.written = after.Resident, after.CPU-s.cpu, writtenBy(t, s.PID())-s.written
	}
	for i, s := range all {
		const mib = 1 << 20
		series := strings.Count(s.do(s.Admin, testbed.Request{Path: "/metrics"}), "\nccguard_")
		fmt.Printf("| %d | %s | %d | %d | %.2f | %d | %d | %.2f |\n", counts[i/2], []string{"Plain", "With ccguard"}[i%2],
			s.resident/mib, (s.resident-all[i/2*2].resident)/mib, 100*float64(s.cpu)/float64(idle), s.written, series, s.reload().Seconds())
	}
}

// visit starts a Caddy, and asks each of its sites for all the paths.
func visit(t testbed.T, sites int, directive string) *server {
	addr := testbed.FreeAddr(t)
	_, port, _ := net.SplitHostPort(addr)
	var config strings.Builder
	for i := range sites {
		fmt.Fprintf(&config, "http://site%d.test:%s {\n%s\nrespond ok\n}\n", i, port, directive)
	}
	client := testbed.NewClient()
	t.Cleanup(client.Close)
	s := &server{CaddyProcess: testbed.StartCaddy(t, testbed.CaddyOptions{Sites: config.String()})}
	s.do = func(addr string, r testbed.Request) string {
		response, err := client.Do(addr, r)
		if err != nil || response.Status != http.StatusOK {
			t.Fatalf("%s: %v, status %d", r.Path, err, response.Status)
		}
		return response.Body
	}
	for i := range sites {
		for p := range paths {
			s.do(addr, testbed.Request{Host: fmt.Sprintf("site%d.test", i), Path: fmt.Sprintf("/page-%c%c", 'a'+p/26, 'a'+p%26)})
		}
	}
	return s
}

func (s *server) reload() time.Duration {
	loaded, began := s.do(s.Admin, testbed.Request{Path: "/config/"}), time.Now()
	s.do(s.Admin, testbed.Request{
		Method: http.MethodPost, Path: "/load", Body: loaded,
		Header: http.Header{"Content-Type": {"application/json"}, "Cache-Control": {"must-revalidate"}},
	})
	return time.Since(began)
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
