// Demo is `make run`: a slow site behind the example Caddyfile, with simulated
// users, and an attack that the operator starts.
package main

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/ccguard/ccguard/internal/tests/testbed"
)

const (
	// exampleAddr is the one in the example Caddyfile.
	exampleAddr, dashboardAddr = "127.0.0.1:8080", "127.0.0.1:9192"

	welcome = `
A small slow site is running behind ccguard, with %d simulated users. Ctrl-C stops it.

    The site:       http://%s
    The dashboard:  http://%s

Open both. Then, in another terminal, attack the site for %v and watch its users stay served:

    curl -N -X POST http://%s/attack

To see a rate limit answer 429:

    for i in 1 2 3 4 5 6 7; do curl -s -o /dev/null -w "%%{http_code}\n" http://%[2]s/login; done

`
	attackLength = 30 * time.Second
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := testbed.Run(func(bed testbed.T) {
		site, dashboard := orFreeAddr(bed, exampleAddr), orFreeAddr(bed, dashboardAddr)
		caddy, control := start(bed, site, dashboard, attackLength)
		fmt.Printf(welcome, users, site, dashboard, attackLength, control)
		for sleep(ctx, time.Second) {
			if !caddy.Running() && ctx.Err() == nil {
				bed.Fatalf("Caddy has ended: %v", caddy.Wait())
			}
		}
	})
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// orFreeAddr returns addr, unless another program has it.
func orFreeAddr(bed testbed.T, addr string) string {
	if probe, err := net.Listen("tcp", addr); err == nil && probe.Close() == nil {
		return addr
	}
	return testbed.FreeAddr(bed)
}

// start returns Caddy, and the address at which POST /attack starts an attack of that length.
//
// Users and bots come through a socket in a private folder, so they can reach no other site.
// Only that socket may name a client's address, so the operator's browser is an ordinary client.
func start(bed testbed.T, site, dashboard string, length time.Duration) (caddy *testbed.CaddyProcess, control string) {
	socket := filepath.Join(bed.TempDir(), "s")
	caddy = testbed.StartCaddy(bed, testbed.CaddyOptions{
		Global: fmt.Sprintf("ccguard {\nadmin %s\nresolver off\n}\nservers {\ntrusted_proxies_unix\n}", dashboard),
		Sites: strings.NewReplacer(
			exampleAddr, site,
			"bind 127.0.0.1", fmt.Sprintf("bind 127.0.0.1 %q", "unix/"+socket),
			`respond "Hello from behind ccguard."`, "reverse_proxy "+testbed.StartOrigin(bed, slowSite()).Addr,
		).Replace(testbed.Example(bed, "Caddyfile")),
	})
	t := startTraffic(bed, site, socket)
	mux := http.NewServeMux()
	mux.HandleFunc("POST /attack", func(w http.ResponseWriter, r *http.Request) { t.attack(w, r, length) })
	return caddy, testbed.StartOrigin(bed, http.NewCrossOriginProtection().Handler(mux)).Addr
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
