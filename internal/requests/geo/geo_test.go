package geo_test

import (
	"math/rand/v2"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ccguard/ccguard/internal/requests/geo"
	"github.com/ccguard/ccguard/internal/tests/testbed/geodb"
)

var networks = []string{"192.0.2.0/25 NZ 64496", "192.0.2.128/25 - 4200000000", "198.51.100.0/24 FR 0", "2001:db8::/32 JP 64497"}

// overwrite writes in place, and gives each version a time of its own.
func overwrite(t *testing.T, path, content string) string {
	t.Helper()
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := os.Chtimes(path, time.Time{}, time.Unix(1e9, rand.Int64N(1e17))); err != nil {
		t.Fatal(err)
	}
	return path
}

func open(t *testing.T, contents ...string) (d *geo.Databases, paths []string) {
	t.Helper()
	for _, content := range contents {
		paths = append(paths, overwrite(t, filepath.Join(t.TempDir(), "geo.mmdb"), content))
	}
	d, err := geo.Open(paths)
	if err != nil {
		t.Fatal(err)
	}
	return d, paths
}

func finds(t *testing.T, d *geo.Databases, address, want string) {
	t.Helper()
	a, _ := netip.ParseAddr(address)
	var country, asn string
	allocations := testing.AllocsPerRun(10, func() { country, asn = d.Lookup(geo.Country, a), d.Lookup(geo.ASN, a) })
	if got := country + "/" + asn; got != want || allocations != 0 {
		t.Errorf("%s is %s after %v allocations, want %s after none", address, got, allocations, want)
	}
}

func TestEveryLayoutGivesTheSameAnswers(t *testing.T) {
	for _, layouts := range [][]geodb.Layout{{geodb.GeoLite2Country, geodb.GeoLite2ASN}, {geodb.DBIPASN, geodb.DBIPCountry}, {geodb.IPinfo}} {
		var contents []string
		for _, layout := range layouts {
			contents = append(contents, geodb.Must(layout, networks...))
		}
		d, _ := open(t, contents...)
		for address, want := range map[string]string{
			"192.0.2.127": "NZ/64496", "::ffff:192.0.2.1": "NZ/64496", "192.0.2.128": "/4200000000", "198.51.100.9": "FR/",
			"2001:db8::1": "JP/64497", "2001:db8::1%eth0": "JP/64497", "203.0.113.1": "/", "2001:db9::": "/", "no address": "/",
		} {
			finds(t, d, address, want)
		}
	}
}

func TestTheFirstFileThatKnowsIsBelieved(t *testing.T) {
	d, _ := open(t, geodb.Must(geodb.IPinfo, "192.0.2.0/30 AU 0"), geodb.Must(geodb.IPinfo, networks...))
	finds(t, d, "192.0.2.1", "AU/64496")
	finds(t, d, "2001:db8::1", "JP/64497")
}

func TestAFileIsFollowedAndABadOneLeavesTheOld(t *testing.T) {
	d, paths := open(t, geodb.Must(geodb.IPinfo, networks...))
	next := geodb.Must(geodb.IPinfo, "192.0.2.0/24 AU 1")
	looks := func() (changes, errors int) {
		for range 6 {
			changed, err := d.Refresh()
			if changed {
				changes++
			}
			if err != nil && strings.Contains(err.Error(), paths[0]) {
				errors++
			}
		}
		return changes, errors
	}
	for name, bad := range map[string]string{
		"empty": "", "cut short": next[:len(next)/2], "a page": "<html>", "no records": geodb.Must(geodb.IPinfo),
		"another kind": geodb.Must(geodb.GeoLite2ASN, networks...), "a damaged tree": strings.Repeat("\xff", 14) + next[14:],
	} {
		overwrite(t, paths[0], bad)
		if changes, errors := looks(); changes != 0 || errors != 1 {
			t.Errorf("%s: %d changes and %d errors, want one error", name, changes, errors)
		}
		finds(t, d, "192.0.2.1", "NZ/64496")
	}
	overwrite(t, paths[0], next)
	if changes, errors := looks(); changes != 1 || errors != 0 {
		t.Errorf("%d changes and %d errors, want one change", changes, errors)
	}
	finds(t, d, "192.0.2.1", "AU/1")
}

func TestRandomDamageIsRefusedOrHarmless(t *testing.T) {
	random, whole := rand.New(rand.NewPCG(1, 2)), geodb.Must(geodb.IPinfo, networks...)
	path, refused := filepath.Join(t.TempDir(), "geo.mmdb"), 0
	for range 500 {
		content := []byte(whole)
		content[random.IntN(len(content))] = byte(random.Uint32())
		d, err := geo.Open([]string{overwrite(t, path, string(content))})
		if err != nil {
			refused++
		} else if country := d.Lookup(geo.Country, netip.MustParseAddr("192.0.2.1")); country != "" && len(country) != 2 {
			t.Fatalf("the country is %q", country)
		}
	}
	if refused == 0 {
		t.Error("no damage was noticed")
	}
}
