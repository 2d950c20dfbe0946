package protect

import (
	"encoding/json"
	"net/http"
	"testing"
	"time"

	"github.com/ccguard/ccguard/internal/defences/known"
)

// Histories and reputations come from the state file and from Redis.
func FuzzWhatWasStoredRefusesNobodyAtAnIdleOrigin(f *testing.F) {
	f.Add([]byte(`{"peace":60,"load":2,"pages":9,"following":1,"classes":{"7":{"time":0.25,"spread":0.2,"samples":30,"unknown":1,"known":4,"pages":2}}}`),
		known.Reputation{ID: 1, Since: 1_700_000_000, Seen: 1_700_000_100, Usual: 2, Address: true}.Append(nil))
	f.Add([]byte(`{"peace":1e300,"classes":{"0":{"time":1e-300,"spread":-15,"samples":1}}}`),
		[]byte("\x00\x00\x00\x00\x00\x00\x00\x01\x65\x53\xf1\x00\x65\x53\xf1\x64\xff\xc0\x00\x00"))
	f.Fuzz(func(t *testing.T, history, reputations []byte) {
		var h History
		if json.Unmarshal(history, &h) != nil {
			return
		}
		now := time.Unix(1_700_000_200, 0).UnixNano()
		clients := known.NewTable(1<<16, func(known.Reputation) {})
		for r := range known.Reputations(reputations) {
			clients.Merge(r, now)
		}
		all := New(Settings{Queue: time.Second}, clients, func() int64 { return now })
		all.Restore("", h)
		for i := range 10 {
			var r Request
			if outcome := all.Named("").Admit(&Arrival{Now: now, Kind: Kind{Fine: 7, Coarse: 8}, Identities: Identities{Address: 1}}, &r); outcome != Admitted {
				t.Fatalf("request %d had outcome %d", i, outcome)
			}
			now += int64(10 * time.Millisecond)
			all.Named("").Report(&r, Report{Phase: Answered, Status: http.StatusOK})
			now += int64(time.Second)
		}
		if _, err := json.Marshal(all.Histories()); err != nil {
			t.Errorf("what was learnt next cannot be stored: %v", err)
		}
	})
}
