package envoywire

import (
	"errors"
	"slices"
	"testing"
	"time"

	accesslogv3 "github.com/envoyproxy/go-control-plane/envoy/service/accesslog/v3"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
)

const ours = `"metadata": {"filterMetadata": {
	"envoy.filters.http.ext_authz": {"verdict": "delay", "policy": "p", "receipt": "r", "n": 1},
	"other": {"policy": "wrong", "receipt": "wrong"}}}`

// logs returns a message with two entries that have these common properties.
func logs(t testing.TB, common, response string) []byte {
	t.Helper()
	entry := `{"commonProperties": {` + common + `}, "request": {"path": "/"}, "response": {` + response + `}}`
	var m accesslogv3.StreamAccessLogsMessage
	if err := protojson.Unmarshal([]byte(`{"identifier": {"logName": "x"}, "httpLogs": {"logEntry": [`+entry+","+entry+`]}}`), &m); err != nil {
		t.Fatal(err)
	}
	return marshal(t, &m)
}

func TestScanOutcomes(t *testing.T) {
	const (
		found = `"responseCode": 404`
		sent  = ours + `, "duration": "9s", "timeToFirstUpstreamTxByte": "1s"`
	)
	outcome := func(status int, latency time.Duration) []Outcome {
		return slices.Repeat([]Outcome{{Policy: "p", Receipt: "r", Status: status, Latency: latency}}, 2)
	}
	for _, c := range []struct {
		name, common, response string
		want                   []Outcome
	}{
		{"queued, uploaded and downloaded slowly", sent + `, "timeToLastUpstreamTxByte": "3s", "timeToFirstUpstreamRxByte": "3.020s"`, found, outcome(404, 20*time.Millisecond)},
		{
			"a stream", sent + `, "timeToLastUpstreamTxByte": "1s", "timeToFirstUpstreamRxByte": "2s", "timeToLastUpstreamRxByte": "4s"`,
			found + `, "responseHeaders": {"content-type": "text/event-stream"}`,
			slices.Repeat([]Outcome{{Policy: "p", Receipt: "r", Status: 404, Latency: time.Second, Stream: true, Duration: 3 * time.Second}}, 2),
		},
		{"answered during the upload", sent + `, "timeToFirstUpstreamRxByte": "1.5s"`, found, outcome(404, -1)},
		{"failed during the upload", sent + `, "timeToFirstUpstreamRxByte": "2s", "timeToLastUpstreamTxByte": "3s"`, `"responseCode": 500`, outcome(499, -1)},
		{"timed out", sent + `, "timeToLastUpstreamTxByte": "1s"`, `"responseCode": 504`, outcome(504, 8*time.Second)},
		{"abandoned upload", sent, "", outcome(0, -1)},
		{"no origin", ours + `, "duration": "1s", "accessLogType": "DownstreamEnd"`, `"responseCode": 503`, outcome(503, -1)},
		{"still in flight", ours + `, "timeToFirstUpstreamTxByte": "1s", "timeToLastUpstreamTxByte": "1s", "accessLogType": "DownstreamPeriodic"`, "", slices.Repeat([]Outcome{{Policy: "p", Receipt: "r", Pending: true}}, 2)},
		{"one try of several", ours + `, "accessLogType": "UpstreamEnd"`, found, nil},
		{"refused by us", `"metadata": {"filterMetadata": {"envoy.filters.http.ext_authz": {"verdict": "reject", "policy": "p"}}}`, `"responseCode": 429`, nil},
		{"unchecked", "", found, nil},
	} {
		var got []Outcome
		if err := ScanOutcomes(logs(t, c.common, c.response), func(o Outcome) { got = append(got, o) }); err != nil || !slices.Equal(got, c.want) {
			t.Errorf("%s: got %+v, error %v; want %+v", c.name, got, err, c.want)
		}
	}
}

func FuzzScanOutcomesTakesWhatTheGeneratedCodeTakes(f *testing.F) {
	message := logs(f, ours+`, "duration": "1.5s"`, `"responseCode": 404`)
	f.Add(message)
	f.Add(message[:len(message)-1])
	f.Fuzz(func(t *testing.T, message []byte) {
		err := ScanOutcomes(message, func(o Outcome) {
			if o.Receipt == "" {
				t.Error("an outcome without a receipt")
			}
		})
		if errors.Is(err, ErrMalformed) && proto.Unmarshal(message, new(accesslogv3.StreamAccessLogsMessage)) == nil {
			t.Error("a sound message was refused")
		}
	})
}
