package replay

import (
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/ccguard/ccguard/internal/tools/accesslog"
	"github.com/ccguard/ccguard/internal/tools/ranking"
)

// maxTexts is how many paths, or user agents, are followed at once.
const maxTexts = 1 << 12

// busiest ranks the values that requests have for one attribute.
type busiest struct{ table *ranking.Table[uint64, Share] }

func newBusiest() busiest {
	return busiest{ranking.NewTable[uint64](maxTexts, func(s *Share) int64 { return s.Requests })}
}

func (b busiest) add(text string, o outcome) {
	text = text[:min(len(text), ranking.MaxText)]
	s := b.table.Get(xxhash.Sum64String(text))
	if s.Requests++; s.Requests == 1 {
		s.Text = strings.Clone(text)
	}
	if o.refused {
		s.Refused++
	} else if o.shadowed {
		s.Shadowed++
	}
}

func (b busiest) top() []Share {
	top, all := []Share{}, b.table.Heaviest()
	for _, s := range all[:min(len(all), listed)] {
		top = append(top, Share{accesslog.Printable(s.Text), s.Requests, s.Refused, s.Shadowed})
	}
	return top
}
