package sample

import (
	"math"
	"net/http"
	"net/netip"
	"strings"
	"testing"

	"github.com/ccguard/ccguard/internal/requests/request"
)

var client = netip.MustParseAddr("192.0.2.1")

func TestWeightsEstimateEachPartOfTheTraffic(t *testing.T) {
	r := NewReservoir(1024)
	for n := range 200_000 {
		if r.Add(Weighted{Weight: 1}); n%50 == 0 {
			r.Add(Weighted{Request{Refused: true}, 25})
		}
	}
	r.Fade(0.5)
	sums := map[bool]float64{}
	for _, w := range r.Requests() {
		sums[w.Refused] += w.Weight
	}
	if len(r.Requests()) != 1024 || math.Abs(sums[false]/100_000-1) > 0.12 || math.Abs(sums[true]/50_000-1) > 0.12 {
		t.Errorf("%d requests weigh %v, want 100,000 admitted and 50,000 refused", len(r.Requests()), sums)
	}
}

func TestARequestThatIsNotKeptAllocatesNothing(t *testing.T) {
	var c Collector
	offer := func(weight uint64) {
		c.Offer(&request.Request{Method: "GET", Target: "/Needs%20Decoding"}, client, false, weight)
	}
	if offer(1); len(c.Take()) != 0 {
		t.Error("a collector that nobody had read kept a request")
	}
	for range batchSize {
		offer(1 << 40)
	}
	if n := testing.AllocsPerRun(1000, func() { offer(1) }); n != 0 || len(c.Take()) != batchSize {
		t.Errorf("%v allocations", n)
	}
}

func TestTextsAreBounded(t *testing.T) {
	long := strings.Repeat("€", 1<<16)
	r := Describe(&request.Request{Method: long, Target: "/" + long + "?a=1&b&" + long, Headers: http.Header{"User-Agent": {long}}}, client, false)
	for _, text := range []Text{r.Method, r.Path, r.Agent} {
		if s := text.Value(); len(s) < MaxText || len(s) > MaxText+3 || !strings.HasSuffix(s, "€") {
			t.Errorf("kept %q", s)
		}
	}
	if got := r.Parameters.Value(); got != "&a&?b&" {
		t.Errorf("the parameters are %q", got)
	}
}
