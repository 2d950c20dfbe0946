package ranking

import (
	"cmp"
	"slices"
	"strings"
)

// MaxText is the most bytes of a text that Frequent tells apart and keeps.
const MaxText = 200

// Frequent finds the commonest of a stream of texts, by the Space-Saving
// method with four counters: a text that makes up over a quarter of the stream
// is always among them. The zero Frequent is empty.
type Frequent struct {
	counters [4]counter
}

type counter struct {
	Count
	// inherited is the count of the texts that held this counter before.
	inherited int64
}

// Count is a text and how often it was seen at least.
type Count struct {
	Text  string `json:"text"`
	Count int64  `json:"count"`
}

// Add counts text, and copies it if it keeps it.
func (f *Frequent) Add(text []byte) {
	text = text[:min(len(text), MaxText)]
	least := &f.counters[0]
	for i := range f.counters {
		c := &f.counters[i]
		if c.Text == string(text) {
			c.Count.Count++
			return
		}
		if c.rank() < least.rank() {
			least = c
		}
	}
	*least = counter{Count{string(text), 1}, least.rank()}
}

func (c *counter) rank() int64 { return c.Count.Count + c.inherited }

// Top returns the texts kept, commonest first.
func (f *Frequent) Top() []Count {
	top := make([]Count, 0, len(f.counters))
	for _, c := range f.counters {
		if c.Count.Count > 0 {
			top = append(top, c.Count)
		}
	}
	slices.SortFunc(top, func(a, b Count) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), strings.Compare(a.Text, b.Text))
	})
	return top
}
