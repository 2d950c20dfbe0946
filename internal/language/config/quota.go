package config

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // a container may have no zone files
	"unicode"
)

// The periods of the calendar, by their usual or longest lengths.
const (
	Hour  = time.Hour
	Day   = day
	Month = 31 * day
)

var periodNames = map[time.Duration]string{Hour: "hour", Day: "day", Month: "month"}

// Period returns "hour", "day" or "month" for a rate on the calendar.
func (r Rate) Period() string { return periodNames[r.Window] }

// ParseQuota reads "<count>/hour", "<count>/day" or "<count>/month".
func ParseQuota(s string) (Rate, error) {
	count, period, _ := strings.Cut(s, "/")
	if n, err := strconv.ParseUint(count, 10, strconv.IntSize-1); err == nil && n > 0 {
		for window, name := range periodNames {
			if name == period {
				return Rate{Count: int(n), Window: window, Calendar: true}, nil
			}
		}
	}
	return Rate{}, notAQuota(s)
}

func notAQuota(s string) error {
	return fmt.Errorf("%.60q is not a quota; write a count above zero and hour, day or month, such as 1000/day", s)
}

// Location returns the time zone of a quota.
func (r *Rule) Location() (*time.Location, error) {
	zone, err := time.LoadLocation(r.Timezone)
	// "Local" and files such as "localtime" would differ from one machine to the next.
	if err != nil || r.Timezone == "Local" || r.Timezone != "" && !unicode.IsUpper(rune(r.Timezone[0])) {
		return nil, fault("timezone", "%.60q is not a time zone; write an IANA name, such as Europe/Berlin, America/New_York or UTC", r.Timezone)
	}
	return zone, nil
}

func (r *Rule) validateQuota() error {
	if !r.Rate.Calendar || r.Rate.Period() == "" {
		return fault(string(Quota), "%v", notAQuota(r.Rate.String()))
	}
	_, err := r.Location()
	return cmp.Or(between(string(Quota), "the count of quota", r.Rate.Count, 1, MaxCount), err)
}
