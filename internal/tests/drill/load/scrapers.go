package load

import (
	"fmt"
	"net/netip"

	"github.com/ccguard/ccguard/internal/tests/testbed/geodb"
)

// RecipeFiles returns the files that lie beside a Scenario's Recipe, by name. Users
// and bots share 17 carriers, and only bots rent servers.
func RecipeFiles() map[string]string {
	const carriers = 16 // in IPv4
	networks := []string{"172.16.0.0/12 US 64496", "2001:db8::/32 NZ 64497"}
	for i := range carriers {
		networks = append(networks, fmt.Sprintf("10.%d.0.0/12 NZ %d", i*256/carriers, 65536+i))
	}
	return map[string]string{"ipinfo_lite.mmdb": geodb.Must(geodb.IPinfo, networks...), "hosting-asns.txt": "64496\n", "script-ja4.txt": ""}
}

func nameAScraper(c *client, _ *call) { c.jar, c.agent = nil, "Mozilla/5.0 (compatible; GPTBot/1.2)" }

// rentAServer gives each request a new address of the hosting company.
func rentAServer(c *client, _ *call) {
	n := c.random.Uint32()
	c.jar, c.address = &jar{}, netip.AddrFrom4([4]byte{172, 16 | byte(n>>16)&15, byte(n >> 8), byte(n)})
}
