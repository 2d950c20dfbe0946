package main

import (
	"fmt"
	"net/http"
	"net/netip"
	"time"

	"github.com/ccguard/ccguard/internal/tests/testbed"
)

// limits are the figures in the rule file that attacks are sized by, in requests a second.
type limits struct{ capacity, perClient float64 }

type scenario struct {
	name string
	// visitors is their load, as a share of capacity.
	visitors float64
	// attack is nil if there is none.
	attack func(limits) attack
	// heavy marks a scenario that takes about half a core.
	heavy bool
	// noTarget marks a scenario that is only reported.
	noTarget bool
}

const everyday = 0.25

var scenarios = []scenario{
	{name: "Flood", visitors: everyday, heavy: true, attack: func(l limits) attack {
		return attack{rate: 10 * l.capacity, request: func(n int) testbed.Request { return search(n, botAddress(n%5)) }}
	}},
	{name: "Pulse", visitors: everyday, attack: func(l limits) attack {
		return attack{
			rate: 10 * l.capacity, on: time.Second, period: 10 * time.Second,
			request: func(n int) testbed.Request { return search(n, botAddress(n%101)) },
		}
	}},
	{name: "Slow botnet", visitors: everyday, heavy: true, attack: func(l limits) attack {
		return attack{rate: 10 * l.capacity, request: func(n int) testbed.Request { return search(n, botAddress(n%10_000)) }}
	}},
	{name: "Guessing and scanning", visitors: everyday, attack: func(l limits) attack {
		return attack{rate: 3 * l.capacity, request: func(n int) testbed.Request {
			if bot := n % 60; bot%2 == 0 {
				return testbed.Request{Method: http.MethodPost, Path: "/login", Client: botAddress(bot), Body: fmt.Sprint("password=", n)}
			}
			return botRequest(n/2, fmt.Sprintf("/missing/%d.php", n), botAddress(n%60))
		}}
	}},
	{name: "Churn", visitors: everyday, heavy: true, attack: func(l limits) attack {
		return attack{rate: 10 * l.capacity, request: func(n int) testbed.Request {
			switch high, low := n>>16, n&0xffff; n % 3 {
			case 0:
				return search(n, botAddress(n/3))
			case 1: // inside one /64
				return search(n, fmt.Sprintf("2001:db8:ffff::%x:%x", high, low))
			default: // a new /64
				return search(n, fmt.Sprintf("2001:db8:%x:%x::1", high, low))
			}
		}}
	}},
	{name: "Crawler", visitors: everyday, attack: func(l limits) attack {
		each := 0.95 * l.perClient
		crawlers := int(2*l.capacity/each) + 1
		return attack{rate: each * float64(crawlers), request: func(n int) testbed.Request {
			return botRequest(n, fmt.Sprint("/commit/", n), botAddress(n%crawlers))
		}}
	}},
	{name: "Flash crowd", visitors: 0.8},
	{name: "Solving botnet", visitors: everyday, heavy: true, noTarget: true, attack: func(l limits) attack {
		const bots = 200
		return attack{rate: 10 * l.capacity, solves: true, request: func(n int) testbed.Request {
			return testbed.Request{Path: fmt.Sprint("/search?q=", n), Client: botAddress(n % bots), Header: browserHeader(acceptPage)}
		}}
	}},
}

func search(n int, client string) testbed.Request {
	return botRequest(n, fmt.Sprint("/search?q=", n), client)
}

// botRequest has the headers of a visitor's browser: in turn those of a
// navigation, and those of a script's call.
func botRequest(n int, path, client string) testbed.Request {
	return testbed.Request{Path: path, Client: client, Header: browserHeader([]string{acceptPage, acceptAny}[n%2])}
}

var (
	botNetwork     = netip.MustParsePrefix("198.18.0.0/15")
	visitorNetwork = netip.MustParsePrefix("100.64.0.0/15")
)

func botAddress(n int) string { return nthAddress(botNetwork, n) }

func nthAddress(network netip.Prefix, n int) string {
	a := network.Addr().As4()
	return netip.AddrFrom4([4]byte{a[0], a[1] + byte(n>>16), byte(n >> 8), byte(n)}).String()
}
