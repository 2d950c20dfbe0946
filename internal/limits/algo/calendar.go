package algo

import (
	"sort"
	"sync/atomic"
	"time"

	"github.com/ccguard/ccguard/internal/language/config"
)

const minute = int64(time.Minute)

// A calendar cuts time into the hours, days or months of a zone. Its times are
// Unix minutes, on which every zone's periods have started since 1972.
type calendar struct {
	zone *time.Location
	unit time.Duration // config.Hour, Day or Month
	last atomic.Pointer[period]
}

// A period lasts from start until end, and the one after it until next.
type period struct{ start, end, next int64 }

// at returns the period that holds a time in Unix nanoseconds.
func (c *calendar) at(now int64) *period {
	m := now / minute
	p := c.last.Load()
	if p == nil || m < p.start || m >= p.end {
		p = &period{start: c.first(m-c.longest(), c.number(m))}
		p.end = c.first(m, c.number(m)+1)
		p.next = c.first(p.end, c.number(p.end)+1)
		c.last.Store(p)
	}
	return p
}

// longest returns more minutes than any period has.
func (c *calendar) longest() int64 { return 2*int64(c.unit)/minute + 1 }

// number rises with each period. An hour that the clocks repeat has two numbers, and a day has one.
func (c *calendar) number(m int64) int64 {
	t := time.Unix(m*60, 0).In(c.zone)
	if c.unit == config.Hour {
		return m - int64(t.Minute())
	}
	year, month, day := t.Date()
	if c.unit == config.Month {
		day = 0
	}
	return (int64(year)*12+int64(month))*32 + int64(day)
}

// first returns the first minute from the given one that has at least the given
// number. It searches, since clocks may skip or repeat a midnight.
func (c *calendar) first(from, number int64) int64 {
	return from + int64(sort.Search(int(c.longest()), func(i int) bool { return c.number(from+int64(i)) >= number }))
}
