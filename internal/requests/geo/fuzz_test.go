package geo

import (
	"net/netip"
	"testing"

	"github.com/ccguard/ccguard/internal/tests/testbed/geodb"
)

func FuzzDatabase(f *testing.F) {
	f.Add([]byte(geodb.Must(geodb.IPinfo, "192.0.2.0/24 NZ 64496", "2001:db8::/32 AU 64497")))
	f.Fuzz(func(t *testing.T, content []byte) {
		d, err := parse(content)
		if err != nil {
			return
		}
		for _, address := range []string{"192.0.2.1", "2001:db8::1"} {
			for field, parseValue := range [fields]func(string) (string, error){ParseCountry, ParseASN} {
				value := d.lookup(Field(field), netip.MustParseAddr(address))
				if again, _ := parseValue(value); again != value {
					t.Errorf("%s has the value %q", address, value)
				}
			}
		}
	})
}
