package geo

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"strings"

	"github.com/oschwald/maxminddb-golang/v2"
)

// A database is one version of a file. All its records are decoded when it is
// read, which finds damage before it is in force and leaves a lookup only the search.
type database struct {
	reader *maxminddb.Reader
	// index leads from a record's offset to its values, which many records share.
	index  map[uintptr]uint32
	values [][fields]string
	has    [fields]bool
}

// record has the members of all the layouts that are read.
type record struct {
	// Country is a map in GeoLite2 and DB-IP. In IPinfo it is the country's name.
	Country any    `maxminddb:"country"`
	Number  uint32 `maxminddb:"autonomous_system_number"`
	// These two are IPinfo's.
	CountryCode string `maxminddb:"country_code"`
	ASN         string `maxminddb:"asn"`
}

func (r *record) values() (v [fields]string) {
	country, _ := r.Country.(map[string]any)
	code, _ := country["iso_code"].(string)
	v[Country], _ = ParseCountry(cmp.Or(code, r.CountryCode))
	v[ASN], _ = ParseASN(cmp.Or(r.ASN, strconv.FormatUint(uint64(r.Number), 10)))
	return v
}

func parse(content []byte) (*database, error) {
	reader, err := maxminddb.OpenBytes(content)
	if err != nil {
		return nil, err
	}
	d := &database{reader: reader, index: map[uintptr]uint32{}}
	distinct := map[[fields]string]uint32{}
	for network := range reader.Networks() {
		if _, ok := d.index[network.Offset()]; ok && network.Err() == nil {
			continue
		}
		var r record
		if err := network.Decode(&r); err != nil {
			return nil, err
		}
		values := r.values()
		if _, ok := distinct[values]; !ok {
			distinct[values], d.values = uint32(len(d.values)), append(d.values, values)
		}
		d.index[network.Offset()] = distinct[values]
		for field, value := range values {
			d.has[field] = d.has[field] || value != ""
		}
	}
	if d.has == [fields]bool{} {
		return nil, errors.New("it has no countries or AS numbers in the layout of GeoLite2, DB-IP or IPinfo Lite")
	}
	return d, nil
}

func (d *database) lookup(field Field, a netip.Addr) string {
	// The reader would allocate an error for an address that it cannot look up.
	if !d.has[field] || !a.IsValid() || a.Is6() && d.reader.Metadata.IPVersion == 4 {
		return ""
	}
	found := d.reader.Lookup(a)
	if i, ok := d.index[found.Offset()]; ok && found.Found() {
		return d.values[i][field]
	}
	return ""
}

// ParseCountry returns a country code as Lookup would.
func ParseCountry(s string) (string, error) {
	code := strings.ToUpper(s)
	if len(code) != 2 || strings.Trim(code, "ABCDEFGHIJKLMNOPQRSTUVWXYZ") != "" {
		return "", fmt.Errorf("%.60q is not a country code; write the two letters of ISO 3166, such as NZ", s)
	}
	return code, nil
}

// ParseASN returns an AS number, which may start with "AS", as Lookup would.
func ParseASN(s string) (string, error) {
	n, err := strconv.ParseUint(strings.TrimPrefix(strings.ToUpper(s), "AS"), 10, 32)
	if err != nil || n == 0 {
		return "", fmt.Errorf("%.60q is not an AS number; write one such as 64496 or AS64496", s)
	}
	return strconv.FormatUint(n, 10), nil
}
