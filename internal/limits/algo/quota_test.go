package algo

import (
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/limits/table"
)

func quotaOf(count int, unit time.Duration, zone string) config.Rule {
	return config.Rule{Algorithm: config.Quota, Rate: config.Rate{Count: count, Window: unit, Calendar: true}, Timezone: zone}
}

// These have half and quarter hours, half-hour daylight saving, and changes at midnight.
var zones = rapid.SampledFrom([]string{
	"UTC", "Europe/Berlin", "America/New_York", "Asia/Kolkata", "Asia/Kathmandu", "Australia/Lord_Howe", "Pacific/Chatham",
	"America/Santiago", "America/Havana", "Asia/Beirut", "Africa/Casablanca", "Pacific/Kiritimati",
})

func TestQuotaCountsWhatSharesADateOrAnHourOnTheWall(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		unit := rapid.SampledFrom([]time.Duration{config.Hour, config.Day, config.Month}).Draw(t, "unit")
		rule := quotaOf(rapid.IntRange(1, 100).Draw(t, "limit"), unit, zones.Filter(func(zone string) bool {
			return unit != config.Hour || zone != "Pacific/Chatham" // whose clocks change within an hour
		}).Draw(t, "zone"))
		zone, _ := rule.Location()
		layout := map[time.Duration]string{config.Hour: "2006-01-02 15 -0700", config.Day: "2006-01-02", config.Month: "2006-01"}[unit]
		name := func(at int64) string { return time.Unix(0, at).In(zone).Format(layout) }
		used := map[string]int{}
		// Start shortly before the clocks change, if they do.
		start := time.Unix(rapid.Int64Range(1.7e9, 2.1e9).Draw(t, "start"), 0).In(zone)
		if _, change := start.ZoneBounds(); change.After(start) {
			start = change.Add(-time.Duration(rapid.Int64Range(0, int64(unit)).Draw(t, "lead")))
		}
		compareFrom(t, start.UnixNano(), rule, model{
			admits: func(now int64, c Cost) bool { return used[name(now)]+c.N <= rule.Rate.Count },
			add:    func(now int64, c Cost) { used[name(now)] += c.N },
		})
	})
}

func TestPeriodsFollowTheCalendarOfTheirZone(t *testing.T) {
	const hour = time.Hour
	for _, c := range []struct {
		zone       string
		unit       time.Duration
		at, end    string
		wantLength time.Duration
	}{
		{"Europe/Berlin", config.Day, "2030-03-31T12:00:00+02:00", "2030-04-01T00:00:00+02:00", 23 * hour},
		{"Europe/Berlin", config.Day, "2030-10-27T00:00:00+02:00", "2030-10-28T00:00:00+01:00", 25 * hour},
		{"Europe/Berlin", config.Hour, "2030-10-27T02:30:00+02:00", "2030-10-27T02:00:00+01:00", hour},
		{"Europe/Berlin", config.Month, "2030-10-01T00:00:00+02:00", "2030-11-01T00:00:00+01:00", 31*24*hour + hour},
		{"Europe/Berlin", config.Month, "2040-12-31T23:59:59+01:00", "2041-01-01T00:00:00+01:00", 31 * 24 * hour},
		{"UTC", config.Month, "2032-02-29T23:59:59Z", "2032-03-01T00:00:00Z", 29 * 24 * hour},
		{"Asia/Kathmandu", config.Hour, "2030-01-01T00:00:00Z", "2030-01-01T00:15:00Z", hour},
		{"Australia/Lord_Howe", config.Hour, "2024-10-06T02:45:00+11:00", "2024-10-06T03:00:00+11:00", hour / 2},
		{"Pacific/Chatham", config.Hour, "2024-09-29T02:30:00+12:45", "2024-09-29T04:00:00+13:45", hour},
		// A midnight that is skipped, one that is put off, and one that comes twice.
		{"America/Santiago", config.Day, "2024-09-07T12:00:00-04:00", "2024-09-08T01:00:00-03:00", 24 * hour},
		{"America/Santiago", config.Day, "2024-04-06T23:30:00-03:00", "2024-04-07T00:00:00-04:00", 25 * hour},
		{"America/Havana", config.Day, "2024-11-03T00:30:00-04:00", "2024-11-04T00:00:00-05:00", 25 * hour},
	} {
		at, _ := time.Parse(time.RFC3339, c.at)
		end, _ := time.Parse(time.RFC3339, c.end)
		length, left := newSubject(quotaOf(1, c.unit, c.zone)).Algorithm.(Periodic).Period(at.UnixNano())
		if length != c.wantLength || left != end.Sub(at) || left <= 0 {
			t.Errorf("%+v: it lasts %v and ends in %v", c, length, left)
		}
	}
}

func TestAMonthsCountOutlastsEveryRebuild(t *testing.T) {
	s, start := newSubject(quotaOf(1, config.Month, "UTC")), time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC).UnixNano()
	s.offer(start, Cost{N: 1}, false)
	for passed := time.Duration(0); passed < config.Month; passed += time.Duration(table.TidyEvery) {
		if wait := s.offer(start+int64(passed), Cost{N: 1}, false); wait != config.Month-passed {
			t.Fatalf("after %v the wait is %v", passed, wait)
		}
	}
}
