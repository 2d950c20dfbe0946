package suggest

import (
	"cmp"
	"encoding/binary"
	"path"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/ccguard/ccguard/internal/requests/key"
	"github.com/ccguard/ccguard/internal/tools/accesslog"
	"github.com/ccguard/ccguard/internal/tools/ranking"
)

const (
	// period is long enough to tell a burst of reading from a steady script.
	period = 10 * time.Minute
	// sampleSize bounds the visits kept, of one period and of the whole log, at
	// about 500 bytes each.
	sampleSize = 1 << 14
	// lasting is three hours, in periods. What goes on for longer is the site's
	// way of life, such as office hours, and no passing event.
	lasting = 18
)

// survey collects a sample of the log's visits. It is all of them in a small
// log; in a large one every period has about the same share, however crowded.
type survey struct {
	from, to time.Time
	// Hammering visits are sampled apart, so that a few among millions are seen.
	others, hammering []*visit
	// crowds has the number of clients in each period that had any.
	crowds []int
	// sampled is set once a visit has been dropped.
	sampled bool

	site site

	current *ranking.Table[key.Key, visit]
	ends    time.Time
	text    []byte
}

func (s *survey) add(client key.Key, name string, e *accesslog.Entry, cleanPath string) {
	if s.from.IsZero() {
		s.from = e.Time
	}
	if s.to = e.Time; !e.Time.Before(s.ends) {
		s.endPeriod()
		s.ends = s.from.Add(e.Time.Sub(s.from).Truncate(period) + period)
		s.current = ranking.NewTable[key.Key](2*sampleSize, func(v *visit) int64 { return -int64(v.luck * (1 << 53)) })
		s.crowds = append(s.crowds, 0)
	}
	v := s.current.Get(client)
	if v.requests == 0 {
		v.client, v.name, v.period = client, accesslog.Printable(name), len(s.crowds)-1
		s.text = binary.AppendUvarint(client.Append(s.text[:0]), uint64(v.period))
		v.luck = float64(xxhash.Sum64(s.text)>>11) / (1 << 53)
		s.crowds[v.period]++
	}
	s.text = append(append(append(s.text[:0], e.Method...), ' '), cleanPath...)
	if e.Method == "" {
		s.text = append(s.text[:0], accesslog.JunkEndpoint...)
	}
	asset := slices.Contains(assetExtensions, path.Ext(cleanPath))
	v.add(e, cleanPath, s.text, asset)
	s.site.add(e, asset)
}

func (s *survey) endPeriod() {
	if s.current == nil {
		return
	}
	visits := s.current.Heaviest()
	if !s.current.Complete() {
		// Only these were never forgotten, so only their counts are whole.
		visits, s.sampled = visits[:sampleSize], true
		s.crowds[len(s.crowds)-1] = int(sampleSize / visits[sampleSize-1].luck)
	}
	for _, v := range visits {
		if v.hammers() {
			s.hammering = s.keep(s.hammering, v, sampleSize/4)
		} else {
			s.others = s.keep(s.others, v, sampleSize)
		}
	}
	s.current = nil
}

// keep adds v to a sample, and thins it to size when it has reached twice that.
func (s *survey) keep(sample []*visit, v *visit, size int) []*visit {
	if sample = append(sample, v); len(sample) < 2*size {
		return sample
	}
	s.sampled = true
	rank := func(v *visit) float64 { return v.luck * float64(s.crowds[v.period]) }
	slices.SortFunc(sample, func(a, b *visit) int { return cmp.Compare(rank(a), rank(b)) })
	return slices.Delete(sample, size, len(sample))
}

// surges reports for each period whether it had over twice the clients of the
// periods around it, as when a botnet arrives.
func (s *survey) surges() []bool {
	// Among a handful of clients, doubling is chance.
	const chance = 10
	surges := make([]bool, len(s.crowds))
	for i, crowd := range s.crowds {
		around := slices.Sorted(slices.Values(s.crowds[max(0, i-lasting):min(len(s.crowds), i+lasting+1)]))
		surges[i] = crowd > 2*around[len(around)/2]+chance
	}
	return surges
}
