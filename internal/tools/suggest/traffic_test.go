package suggest

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/ccguard/ccguard/internal/tools/accesslog"
)

const hour = 3600

// hit is a request of a generated log.
type hit struct {
	second                  int
	client, endpoint, agent string
	status                  int
	forwarded, referer      string
	attack                  bool
}

// traffic generates logs.
type traffic struct {
	*rand.Rand
	hits    []hit
	clients int
}

func newTraffic(seed uint64) *traffic { return &traffic{Rand: rand.New(rand.NewPCG(seed, 0))} }

func (tr *traffic) newClient() string {
	tr.clients++
	return fmt.Sprintf("198.%d.%d.%d", 18+tr.clients>>16, tr.clients>>8&255, tr.clients&255)
}

// around returns a log-normal number with the given median.
func (tr *traffic) around(median int) int {
	return 1 + int(float64(median)*math.Exp(0.6*tr.NormFloat64()))
}

// readers load a few pages each, the first with its assets, and sometimes post a form.
func (tr *traffic) readers(n, assets, from, to int) {
	for range n {
		h := hit{second: from + tr.IntN(to-from), client: tr.newClient(), status: 200, referer: "https://www.example.com/", agent: fmt.Sprint("Mozilla/5.0 v", tr.IntN(40))}
		add := func(endpoint string, after int) {
			h := h
			h.endpoint, h.second = endpoint, h.second+after
			tr.hits = append(tr.hits, h)
		}
		for i := range assets/2 + tr.IntN(assets/2+1) {
			add(fmt.Sprintf("GET /static/%d.png", i), tr.IntN(3))
		}
		for range tr.around(2) {
			add(fmt.Sprint("GET /article/", tr.IntN(500)), 0)
			h.second += tr.around(30)
		}
		if tr.IntN(5) == 0 {
			add("POST /login", 0)
		}
	}
}

// robots make one request each.
func (tr *traffic) robots(n, to int) {
	for range n {
		tr.hits = append(tr.hits, hit{second: tr.IntN(to), client: tr.newClient(), endpoint: "GET /robots.txt", status: 200})
	}
}

// script is a number of clients that each send requests at a steady pace.
type script struct {
	clients, from, to int
	// perPeriod is exact in an attack, and otherwise the median of the clients.
	perPeriod int
	// endpoint may have a %d, for one of a thousand numbers.
	endpoint string
	agent    string
	status   int
	attack   bool
}

func (tr *traffic) run(s script) {
	for range s.clients {
		client, pace := tr.newClient(), s.perPeriod
		if !s.attack {
			pace = tr.around(pace)
		}
		for range pace * (s.to - s.from) / int(period/time.Second) {
			tr.hits = append(tr.hits, hit{
				second: s.from + tr.IntN(s.to-s.from), client: client, status: cmp.Or(s.status, 200), attack: s.attack, agent: s.agent,
				endpoint: strings.ReplaceAll(s.endpoint, "%d", fmt.Sprint(tr.IntN(1000))),
			})
		}
	}
}

// log sorts the hits, so that line n is hits[n-1].
func (tr *traffic) log() []accesslog.Source {
	slices.SortStableFunc(tr.hits, func(a, b hit) int { return a.second - b.second })
	var text strings.Builder
	for _, h := range tr.hits {
		fmt.Fprintf(&text, `%s - - [%s] "%s HTTP/1.1" %d 1 "%s" "%s" "%s"`+"\n", h.client,
			time.Unix(1759276800+int64(h.second), 0).UTC().Format("02/Jan/2006:15:04:05 -0700"), h.endpoint, h.status, h.referer, h.agent, cmp.Or(h.forwarded, "-"))
	}
	return []accesslog.Source{{Name: "access.log", Reader: strings.NewReader(text.String())}}
}
