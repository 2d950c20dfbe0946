// Command subject times decisions by a rule file, for 100,000 clients with a
// browser's headers. It is built from this tree and from a release, so it uses
// only what both have.
//
// With no arguments it lists the loads. Given a file and a load, it reads numbers
// of cores, and answers each with the nanoseconds per decision and the percentage
// admitted, for one request of each client.
package main

import (
	"bufio"
	"fmt"
	"log"
	"math/rand/v2"
	"net/netip"
	"net/url"
	"os"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/language/rulefile"
	"github.com/ccguard/ccguard/internal/requests/key"
	"github.com/ccguard/ccguard/internal/requests/request"
)

const (
	clients = 100_000
	// In peace the clock moves on by gap for each request, which is under the site's
	// rate. It does so once a stride, so that the cores seldom meet at the clock.
	gap, stride = 6 * time.Millisecond, 16

	page  = "text/html,application/xhtml+xml,application/xml;q=0.9,image/avif,image/webp,*/*;q=0.8"
	image = "image/avif,image/webp,image/apng,image/svg+xml,image/*,*/*;q=0.8"
)

type load struct {
	name, path, accept string
	peace, banned      bool
}

var loads = []load{
	{name: "Peace, pages", path: "/products/blue-kettle", accept: page, peace: true},
	{name: "Peace, images", path: "/static/img/blue-kettle.webp", accept: image, peace: true},
	{name: "Flood of pages", path: "/products/blue-kettle", accept: page},
	{name: "Flood of API calls", path: "/api/v1/products", accept: "*/*"},
	{name: "Flood of banned clients", path: "/products/blue-kettle", accept: page, banned: true},
}

func main() {
	addresses := make([]netip.Addr, clients)
	for i, n := range rand.New(rand.NewPCG(1, 2)).Perm(clients) {
		addresses[i] = netip.AddrFrom4([4]byte{10, byte(n >> 16), byte(n >> 8), byte(n)})
	}
	for _, l := range loads {
		if len(os.Args) < 3 {
			fmt.Println(l.name)
		} else if l.name == os.Args[2] {
			l.measure(os.Args[1], addresses)
		}
	}
}

func (l load) measure(file string, addresses []netip.Addr) {
	var options engine.Options
	var clock atomic.Int64
	if l.peace {
		options.Now = func() time.Time { return time.Unix(1_900_000_000, clock.Load()) }
	}
	e := engine.New(options)
	g := must(e.Stage(must(rulefile.Parse(file, must(os.ReadFile(file))))))
	g.Commit()
	policy, target := g.Default(), &url.URL{Path: l.path}
	for i := 0; l.banned && i < clients; i++ {
		now := e.Now()
		e.Restore(engine.Ban{Policy: policy.Name(), Key: key.Network(addresses[i], 32, 64), Rule: "client", Until: now.Add(10 * time.Minute)})
	}
	headers := request.HTTPHeaders{
		"Accept": {l.accept}, "Accept-Encoding": {"gzip, deflate, br, zstd"}, "Accept-Language": {"en-GB,en;q=0.9"},
		"User-Agent": {"Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0 Safari/537.36"},
		"Sec-Ch-Ua":  {`"Chromium";v="140", "Not=A?Brand";v="24"`}, "Sec-Ch-Ua-Mobile": {"?0"}, "Sec-Ch-Ua-Platform": {`"Linux"`},
		"Sec-Fetch-Site": {"same-origin"}, "Sec-Fetch-Mode": {"navigate"}, "Sec-Fetch-Dest": {"document"},
		"Referer": {"https://example.com/"}, "Cookie": {"theme=dark; session=6f1c0b7e9a2d4c58b3e7"},
	}
	run := func(cores int) (ns, percent float64) {
		defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(cores))
		var admitted atomic.Int64
		var wg sync.WaitGroup
		began := time.Now()
		for core := range cores {
			wg.Go(func() {
				var d engine.Decision
				n := 0
				for i := range clients / cores {
					if l.peace && i%stride == 0 {
						clock.Add(int64(stride * gap))
					}
					r := request.Request{Peer: addresses[clients*core/cores+i], Method: "GET", Host: "example.com", URL: target, Headers: headers}
					if policy.Decide(&r, &d); !d.Verdict.Refuses() {
						n++
					}
				}
				admitted.Add(int64(n))
			})
		}
		wg.Wait()
		return float64(time.Since(began)) / clients, 100 * float64(admitted.Load()) / clients
	}
	run(1)
	runtime.GC()
	for in := bufio.NewScanner(os.Stdin); in.Scan(); {
		fmt.Println(run(must(strconv.Atoi(in.Text()))))
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}
