package algo

import (
	"fmt"
	"sort"
	"time"

	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/limits/table"
)

func init() {
	constructors[config.SlidingLog] = func(rule *config.Rule) Algorithm { return &log{int64(rule.Rate.Window)} }
}

// log is an exact sliding window, for limits of up to 65,535. It pays for that
// with eight bytes for each count in the window.
//
// A key with one count keeps its time in Time and Data. Any other has a circular
// block of times, and Time holds | index of the oldest 16 | length 16 |.
type log struct{ window int64 }

const (
	stampBytes = 8
	// logBlur bounds the marks of a log that counts a flood whatever the limit.
	logBlur = 100 * microsecond
)

func (g *log) Describe(rule *config.Rule) string {
	return fmt.Sprintf("at most %d in any %v, counted exactly", rule.Rate.Count, config.Duration(g.window))
}

func (*log) BlockBytes(count int) int {
	if count <= 1 {
		return 0
	}
	return count * stampBytes
}

// stamps is a view of a log's times, oldest first.
type stamps table.State

func (s stamps) len() int {
	switch {
	case s.Block != nil:
		return int(s.Time & 0xffff)
	case s.Time|s.Data != 0:
		return 1
	}
	return 0
}

func (s stamps) offset(i int) int {
	at := (int(s.Time>>16) + i) * stampBytes
	if at >= len(s.Block) {
		at -= len(s.Block)
	}
	return at
}

// at returns a time. A lone one is stored plus 1, so that 0 means none.
func (s stamps) at(i int) int64 {
	if s.Block == nil {
		return table.State(s).Word() - 1
	}
	return int64(le.Uint64(s.Block[s.offset(i):]))
}

// used returns the count in (now − window, now].
func (g *log) used(s table.State, now int64) int {
	st := stamps(s)
	return st.len() - sort.Search(st.len(), func(i int) bool { return st.at(i) > now-g.window })
}

func (g *log) Wait(r table.Ref, l *Limit, c Cost) time.Duration {
	st := stamps(r.State())
	excess := st.len() + c.N - l.Count
	if excess <= 0 {
		return 0
	}
	return time.Duration(max(st.at(excess-1)+g.window-r.Now(), 0))
}

func (g *log) Add(r table.Ref, l *Limit, c Cost) {
	var cell table.Cell
	r.Find(&cell)
	g.add(&cell, r.Now(), c.N, l.Full)
}

// add keeps only the newest `limit` times, since no others matter.
func (g *log) add(c *table.Cell, now int64, n, limit int) {
	old, n := stamps(c.State), min(n, limit)
	keep := min(g.used(c.State, now), limit-n)
	length, first := keep+n, old.len()-keep
	switch room := len(old.Block) / stampBytes; {
	case length == 1:
		c.SetWord(now + 1)
		return
	case length <= room && length > room/8:
		c.SetTime(uint32(old.offset(first)/stampBytes<<16 | length))
	default:
		c.Spill(uint32(length), g.BlockBytes(min(2*length-1, limit)))
		for i := range keep {
			le.PutUint64(c.Block[i*stampBytes:], uint64(old.at(first+i)))
		}
	}
	for i := keep; i < length; i++ {
		le.PutUint64(c.Block[stamps(c.State).offset(i):], uint64(now))
	}
}

func (g *log) Take(r table.Ref, l *Limit) time.Duration {
	wait := g.Wait(r, l, Cost{N: 1})
	if wait == 0 {
		g.Add(r, l, Cost{N: 1})
	}
	return wait
}

// Free is none, since each request has a time of its own.
func (*log) Free(table.Ref, *Limit) (n int, until int64) { return 0, 0 }

func (g *log) Usage(r table.Ref, l *Limit) (int, time.Duration) {
	return usage(g, r, l, g.used(r.State(), r.Now()))
}

func (g *log) Retention(s table.State, at int64, _ *Limit) table.Retention {
	newest := stamps(s).at(stamps(s).len() - 1)
	return table.Retention{Expires: newest + g.window, Seen: newest, Used: g.used(s, at)}
}

func (g *log) Script(int64) (file string, a, b int64) {
	return "log.lua", ceilDiv(g.window, microsecond), 0
}

func (*log) Align(time.Duration) {}

// MarkAt returns the fleet's time in microseconds.
func (*log) MarkAt(now int64, offset time.Duration) int64 { return (now + int64(offset)) / microsecond }

func (*log) MarkEnd(now int64) int64 { return now + logBlur }

func (g *log) Merge(r table.Ref, l *Limit, v View, offset time.Duration) {
	var c table.Cell
	r.Find(&c)
	now, st := r.Now(), stamps(c.State)
	var local, fleet []Mark
	for i := st.len() - g.used(c.State, now); i < st.len(); i++ {
		// What the view leaves out was merged before.
		if local = append(local, Mark{st.at(i), 1}); g.MarkAt(st.at(i), offset) < v.Since {
			fleet = append(fleet, Mark{st.at(i), 1})
		}
	}
	for _, m := range v.marks() {
		fleet = append(fleet, Mark{min(m.At*microsecond-int64(offset), now), m.N})
	}
	raise(&c, local, fleet, func(m Mark) { g.add(&c, m.At, m.N, l.Full) })
}
