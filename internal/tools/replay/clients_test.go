//go:build !race

// This reads much on one goroutine, which the race detector would only slow.

package replay

import (
	"fmt"
	"strings"
	"testing"

	"github.com/ccguard/ccguard/internal/tools/accesslog"
)

func TestAFloodOfAddressesHidesNoOffender(t *testing.T) {
	const flood = 2 * maxClients
	log := []string{combined(5, "192.0.2.1", 0, home)}
	for i := range flood {
		log = append(log, combined(1, fmt.Sprintf("10.%d.%d.1", i>>8, i&255), 1, `"GET / HTTP/1.1" 200 1`))
	}
	r, err := Run(Options{Rules: policy(t, "rule r { sliding_log 1/1m }")}, []accesslog.Source{{Reader: strings.NewReader(strings.Join(log, ""))}})
	if err != nil || r.Log.Exact || len(r.Clients) != 1 || r.Clients[0].Refused != 4 || r.Log.Clients < flood*97/100 || r.Log.Clients > flood*103/100 {
		t.Errorf("%+v, %v", r, err)
	}
}
