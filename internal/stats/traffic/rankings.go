package traffic

import (
	"cmp"
	"fmt"
	"net/netip"
	"strings"
	"sync"
	"time"

	"github.com/ccguard/ccguard/internal/requests/key"
	"github.com/ccguard/ccguard/internal/requests/request"
	"github.com/ccguard/ccguard/internal/stats/top"
)

// Attribute is something that requests are ranked by.
type Attribute uint8

// The attributes that are not simply a part of a request.
const (
	ByClient Attribute = iota
	ByNetwork
	ByPath
	ByKind
)

var attributes = [...]struct {
	name string
	part request.Part
	// optional means that an empty value is unknown, and so is not ranked.
	optional bool
}{
	ByClient:  {name: "client"},
	ByNetwork: {name: "network"},
	ByPath:    {name: "path"},
	ByKind:    {name: "kind"},
	{"host", part("host"), true},
	{name: "agent", part: userAgent},
	{"asn", part("asn"), true},
	{"country", part("country"), true},
	{"ja4", part("ja4"), true},
}

// Attributes is their number.
const Attributes = Attribute(len(attributes))

var userAgent = part("header:User-Agent")

func part(word string) request.Part {
	p, _ := request.ParsePart(word) // the words are this file's own
	return p
}

func (a Attribute) String() string { return attributes[a].name }

// ParseAttribute reads what String writes.
func ParseAttribute(name string) (Attribute, error) {
	var names []string
	for a := range Attributes {
		if names = append(names, a.String()); name == a.String() {
			return a, nil
		}
	}
	return 0, fmt.Errorf("requests are not ranked by %.20q; use %s", name, strings.Join(names, ", "))
}

// Sample is a decision that Record wants ranked.
type Sample struct {
	Client netip.Addr
	// Refusal is set if the request was refused, or would be but for a shadow.
	Refusal *Refusal
	// Known is cleared by Rank for a client that floods.
	Known      bool
	Kind       top.Text
	OriginTime time.Duration
}

// Refusal is why a request was refused.
type Refusal struct {
	// Rule is empty for a list or a manual ban. Key is the rule's, if that is a digest.
	Rule   string
	Key    key.Key
	Shadow bool
	// Blanket means that it does not follow from how much the client asks for.
	Blanket bool
}

// Example is what a client's samples have shown.
type Example struct {
	// Path and UserAgent are those of the latest, in the client's own text.
	Path, UserAgent string
	// Refusal is the latest that had a rule's name, or zero.
	Refusal Refusal
}

// Entry is a busy value. Only a client has an Example.
type Entry struct {
	Value string
	top.Counts
	Example
}

type rankings struct {
	// Each is sampled by itself, so that a flood of the one does not hide the other.
	admissions, refusals top.Sampler

	mu       sync.Mutex
	tables   *[Attributes]top.Table // nil while there is nothing to rank
	examples []example              // by slot of tables[ByClient]
}

type example struct {
	path, userAgent top.Text
	refusal         Refusal
}

// Rank enters a sampled request under each of its attributes, and returns how many it stands for.
func (p *rankings) Rank(now int64, r *request.Request, s *Sample) (n uint64) {
	var values [Attributes]top.Text
	var address [64]byte
	values[ByClient].SetBytes(request.ClientKey(s.Client).Append(address[:0]))
	values[ByNetwork].SetBytes(key.Network(s.Client, 24, 48).Append(address[:0]))
	cased, _ := r.CasedPath() // Path would allocate
	values[ByPath].SetPath(cased)
	values[ByPath].Lower()
	values[ByKind] = s.Kind
	for a := ByKind + 1; a < Attributes; a++ {
		values[a].Set(r.Value(attributes[a].part))
	}
	path, agent, sampler := r.DecodedPath(), r.Value(userAgent), &p.admissions
	if s.Refusal != nil {
		sampler = &p.refusals
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	if p.tables == nil {
		p.tables = new([Attributes]top.Table)
	}
	if s.Known && (s.Refusal == nil || !s.Refusal.Blanket) {
		lately := p.tables[ByClient].Find(&values[ByClient])
		s.Known = !lately.Flooding()
	}
	n, counts := sampler.Take(now), s.counts(r.Encounter())
	for a := ByClient + 1; a < Attributes; a++ {
		if !attributes[a].optional || !values[a].Empty() {
			p.tables[a].Add(now, &values[a], &counts, n)
		}
	}
	slot, fresh := p.tables[ByClient].Add(now, &values[ByClient], &counts, n)
	if slot == len(p.examples) {
		p.examples = append(p.examples, example{})
	}
	e := &p.examples[slot]
	e.path.SetPath(path)
	e.userAgent.Set(agent)
	if s.Refusal != nil && s.Refusal.Rule != "" {
		e.refusal = *s.Refusal
	} else if fresh {
		e.refusal = Refusal{}
	}
	return n
}

func (s *Sample) counts(encounter request.Encounter) top.Counts {
	one := func(holds bool) uint64 {
		if holds {
			return 1
		}
		return 0
	}
	counted, refused := encounter != request.AfterSame, s.Refusal != nil && !s.Refusal.Shadow
	return top.Counts{
		Requests: one(counted), Repeats: one(encounter == request.AfterOther),
		Refused: one(refused), WouldRefuse: one(s.Refusal != nil && !refused),
		Known: one(s.Known), KnownRefused: one(s.Known && refused), OriginTime: s.OriginTime,
	}
}

func (p *rankings) advanceSamplers(now int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.admissions.Advance(now)
	p.refusals.Advance(now)
}

func (p *rankings) free() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.tables, p.examples = nil, nil
}

// Ranking is the busiest values of one attribute in the last one to two minutes.
type Ranking struct {
	// Entries are in no order.
	Entries []Entry
	// Total counts all requests, also those with no value for the attribute.
	Total top.Counts
	// Seen has the attributes that any request has had a value for.
	Seen [Attributes]bool
}

// Top returns the ranking by an attribute.
func (p *rankings) Top(now int64, by Attribute) (r Ranking) {
	p.mu.Lock()
	defer p.mu.Unlock()
	tables := cmp.Or(p.tables, new([Attributes]top.Table))
	r.Total = tables[ByClient].Total(now)
	for a := range Attributes {
		r.Seen[a] = !attributes[a].optional || tables[a].Total(now) != top.Counts{}
	}
	for _, e := range tables[by].Entries(now) {
		entry := Entry{Value: e.Value, Counts: e.Counts}
		if by == ByClient {
			x := &p.examples[e.Slot]
			entry.Example = Example{x.path.String(), x.userAgent.String(), x.refusal}
		}
		r.Entries = append(r.Entries, entry)
	}
	return r
}
