package config

import (
	"encoding/json"
	"fmt"
	"math"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

const day = 24 * time.Hour

// Rate is a count per window, written "100/1m". That of a quota is written
// "100/day", and that of concurrency, which has no window, "100".
type Rate struct {
	Count  int
	Window time.Duration
	// Calendar means that Window is Hour, Day or Month, and stands for that period of the calendar.
	Calendar bool
}

// ParseRate reads "<count>/<duration>". A bare unit, as in "10/s", is one of it.
func ParseRate(s string) (Rate, error) {
	count, window, _ := strings.Cut(s, "/")
	if window != "" && window[0] >= 'a' {
		window = "1" + window
	}
	n, countErr := strconv.ParseUint(count, 10, strconv.IntSize-1)
	d, windowErr := ParseDuration(window)
	if countErr != nil || windowErr != nil || n == 0 {
		return Rate{}, fmt.Errorf("%.60q is not a rate; write <count>/<duration>, both above zero, such as 10/s, 100/1m or 5000/1d", s)
	}
	return Rate{Count: int(n), Window: time.Duration(d)}, nil
}

func (r Rate) String() string {
	switch {
	case r.Calendar:
		return strconv.Itoa(r.Count) + "/" + r.Period()
	case r.Window == 0:
		return strconv.Itoa(r.Count)
	case r.Window == time.Second:
		return strconv.Itoa(r.Count) + "/s"
	}
	return strconv.Itoa(r.Count) + "/" + Duration(r.Window).String()
}

// MarshalText returns the same text as String.
func (r Rate) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// UnmarshalText reads what String writes. Validation decides whether the form suits the setting.
func (r *Rate) UnmarshalText(text []byte) (err error) {
	if *r, err = ParseQuota(string(text)); err == nil {
		return nil
	}
	if r.Count, err = strconv.Atoi(string(text)); err == nil && r.Count > 0 {
		return nil
	}
	*r, err = ParseRate(string(text))
	return err
}

// Duration is a length of time, written "500ms", "10m" or "1d".
type Duration time.Duration

var leadingDays = regexp.MustCompile(`^\d+(\.\d+)?d`)

// ParseDuration reads a positive duration in Go's syntax, which may start with days.
func ParseDuration(s string) (Duration, error) {
	d, err := time.ParseDuration(leadingDays.ReplaceAllStringFunc(s, func(days string) string {
		n, _ := strconv.ParseFloat(strings.TrimSuffix(days, "d"), 64) // too many days fail as too many hours
		return strconv.FormatFloat(n*24, 'f', -1, 64) + "h"
	}))
	if err != nil || d <= 0 {
		return 0, fmt.Errorf("%.60q is not a duration; write a number above zero and a unit, such as 500ms, 30s, 10m, 2h or 1d", s)
	}
	return Duration(d), nil
}

// String uses the largest unit that divides d.
func (d Duration) String() string {
	for _, unit := range []struct {
		length time.Duration
		name   string
	}{{day, "d"}, {time.Hour, "h"}, {time.Minute, "m"}, {time.Second, "s"}, {time.Millisecond, "ms"}} {
		if d != 0 && time.Duration(d)%unit.length == 0 {
			return strconv.FormatInt(int64(d)/int64(unit.length), 10) + unit.name
		}
	}
	return time.Duration(d).String()
}

// MarshalText returns the same text as String.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText reads what ParseDuration reads.
func (d *Duration) UnmarshalText(text []byte) (err error) {
	*d, err = ParseDuration(string(text))
	return err
}

// Size is a number of bytes, written "64MiB".
type Size int64

// ParseSize reads a positive size. KiB, MiB and GiB are powers of 1024; KB, MB and GB of 1000.
func ParseSize(s string) (Size, error) {
	n, err := humanize.ParseBytes(s)
	// The library drops commas, which would turn a decimal "1,5GiB" into 15 GiB.
	if err != nil || n == 0 || n > math.MaxInt64 || strings.Contains(s, ",") {
		return 0, fmt.Errorf("%.60q is not a size; write a number above zero and a unit, such as 512KiB, 64MiB or 1.5GiB", s)
	}
	return Size(n), nil
}

// String uses the largest unit that divides s.
func (s Size) String() string {
	for _, unit := range []struct {
		bytes Size
		name  string
	}{{1 << 30, "GiB"}, {1 << 20, "MiB"}, {1e9, "GB"}, {1e6, "MB"}, {1 << 10, "KiB"}, {1e3, "KB"}} {
		if s != 0 && s%unit.bytes == 0 {
			return strconv.FormatInt(int64(s/unit.bytes), 10) + unit.name
		}
	}
	return strconv.FormatInt(int64(s), 10) + "B"
}

// MarshalText returns the same text as String.
func (s Size) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText reads what ParseSize reads.
func (s *Size) UnmarshalText(text []byte) (err error) {
	*s, err = ParseSize(string(text))
	return err
}

// Prefixes is a list of networks.
type Prefixes []netip.Prefix

// privateRanges is what Caddy means by the word.
var privateRanges = []string{"10.0.0.0/8", "127.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "::1", "fd00::/8"}

// ParsePrefixes reads CIDRs, bare addresses and the word "private_ranges".
// IPv4-mapped networks become IPv4.
func ParsePrefixes(words ...string) (Prefixes, error) {
	var all Prefixes
	for _, word := range words {
		if word == "private_ranges" {
			private, err := ParsePrefixes(privateRanges...)
			if err != nil {
				return nil, err
			}
			all = append(all, private...)
			continue
		}
		p, err := netip.ParsePrefix(word)
		if a, addrErr := netip.ParseAddr(word); addrErr == nil {
			p, err = a.Prefix(a.BitLen())
		}
		if err != nil {
			return nil, fmt.Errorf("%.60q is not an address or a CIDR; write ones such as 192.0.2.1, 10.0.0.0/8, 2001:db8::/32 or private_ranges, with spaces between them", word)
		}
		if p = p.Masked(); p.Addr().Is4In6() {
			p = netip.PrefixFrom(p.Addr().Unmap(), p.Bits()-96)
		}
		all = append(all, p)
	}
	return all, nil
}

func (p Prefixes) String() string {
	words := make([]string, len(p))
	for i, network := range p {
		words[i] = network.String()
		if network.IsSingleIP() {
			words[i] = network.Addr().String()
		}
	}
	return strings.Join(words, " ")
}

// UnmarshalJSON reads a list of the words that ParsePrefixes reads.
func (p *Prefixes) UnmarshalJSON(data []byte) (err error) {
	var words []string
	if err := json.Unmarshal(data, &words); err != nil {
		return err
	}
	*p, err = ParsePrefixes(words...)
	return err
}

// ParseStatus reads "404" or "4xx" as an inclusive range of status codes.
func ParseStatus(s string) (from, to int, err error) {
	digits, span := s, 0
	if class, ok := strings.CutSuffix(s, "xx"); ok {
		digits, span = class+"00", 99
	}
	from, err = strconv.Atoi(digits)
	if err != nil || len(s) != 3 || from < 100 || from > 599 {
		return 0, 0, fmt.Errorf("%.60q is not a status; write a code from 100 to 599, or a class such as 4xx", s)
	}
	return from, from + span, nil
}
