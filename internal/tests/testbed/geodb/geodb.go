// Package geodb writes MMDB files for tests, in the layouts that vendors publish.
package geodb

import (
	"fmt"
	"net"
	"strings"

	"github.com/maxmind/mmdbwriter"
	"github.com/maxmind/mmdbwriter/mmdbtype"
)

// Layout is the shape of a vendor's records.
type Layout string

// The layouts.
const (
	GeoLite2Country Layout = "GeoLite2-Country"
	GeoLite2ASN     Layout = "GeoLite2-ASN"
	DBIPCountry     Layout = "DBIP-Country-Lite"
	DBIPASN         Layout = "DBIP-ASN-Lite"
	IPinfo          Layout = "ipinfo_lite"
)

// Make returns the content of a database. Each line is "<cidr> <country> <AS number>",
// where "-" and 0 stand for unknown. It is an IPv4 database if all its networks are.
func Make(layout Layout, lines ...string) (string, error) {
	options := mmdbwriter.Options{DatabaseType: string(layout), IncludeReservedNetworks: true, IPVersion: 4}
	if strings.Contains(strings.Join(lines, ""), ":") {
		options.IPVersion = 6
	}
	tree, err := mmdbwriter.New(options)
	if err != nil {
		return "", err
	}
	for _, line := range lines {
		var cidr, country string
		var asn uint32
		if _, err := fmt.Sscan(line, &cidr, &country, &asn); err != nil {
			return "", fmt.Errorf("%q: %w", line, err)
		}
		_, network, err := net.ParseCIDR(cidr)
		if err != nil {
			return "", err
		}
		if err := tree.Insert(network, layout.record(strings.Trim(country, "-"), asn)); err != nil {
			return "", err
		}
	}
	var content strings.Builder
	_, err = tree.WriteTo(&content)
	return content.String(), err
}

// Must is Make for lines that are written in the code.
func Must(layout Layout, lines ...string) string {
	content, err := Make(layout, lines...)
	if err != nil {
		panic(err)
	}
	return content
}

func (l Layout) record(code string, asn uint32) mmdbtype.Map {
	type text = mmdbtype.String
	country := func(code string) mmdbtype.Map {
		return mmdbtype.Map{"iso_code": text(code), "geoname_id": mmdbtype.Uint32(1), "names": mmdbtype.Map{"en": text("Country " + code)}}
	}
	r := mmdbtype.Map{}
	switch l {
	case GeoLite2Country, DBIPCountry:
		r["continent"] = mmdbtype.Map{"code": text("OC")}
		if l == GeoLite2Country {
			r["registered_country"] = country("AQ")
		}
		if code != "" {
			r["country"] = country(code)
		}
	case GeoLite2ASN, DBIPASN:
		r["autonomous_system_number"], r["autonomous_system_organization"] = mmdbtype.Uint32(asn), text("Example")
	case IPinfo:
		r["continent"], r["country"], r["country_code"] = text("Oceania"), text("Country "+code), text(code)
		if asn != 0 {
			r["asn"], r["as_name"] = text(fmt.Sprint("AS", asn)), text("Example")
		}
	}
	return r
}
