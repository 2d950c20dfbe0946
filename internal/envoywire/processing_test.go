package envoywire

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	procv3 "github.com/envoyproxy/go-control-plane/envoy/service/ext_proc/v3"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/ccguard/ccguard/core"
	"github.com/ccguard/ccguard/internal/requests/respond"
)

// processing returns a ProcessingRequest with the headers of a request, and these attributes.
func processing(t testing.TB, attributes string, namesAndValues ...string) []byte {
	t.Helper()
	var m procv3.ProcessingRequest
	if err := protojson.Unmarshal([]byte(`{"requestHeaders": {"headers": {}, "endOfStream": true}, "attributes": {"filter": {`+attributes+`}}}`), &m); err != nil {
		t.Fatal(err)
	}
	headers := m.GetRequestHeaders().GetHeaders()
	for pair := range slices.Chunk(namesAndValues, 2) {
		headers.Headers = append(headers.Headers, &corev3.HeaderValue{Key: pair[0], RawValue: []byte(pair[1])})
	}
	return marshal(t, &m)
}

func TestAttributesNameTheSourceTheOriginAndTheGatewaysRoute(t *testing.T) {
	for attributes, want := range map[string]string{
		`"source.address": "[::1]:5", "xds.cluster_name": "c", "xds.virtual_host_name": "v", "xds.route_name": "r"`: "[::1]:5, c, ",
		`"xds.virtual_host_name": "v", "xds.route_name": "r", "source.port": 5`:                                     ", v, ",
		`"xds.route_name": "httproute/shop/rule/rule/2/match/0/*"`:                                                  ", httproute/shop/rule/rule/2, rule",
		`"xds.route_name": "a/b/c/d"`: ", a/b/c/d, ",
	} {
		var p ProcessingRequest
		err := p.Scan(processing(t, attributes))
		if got := fmt.Sprintf("%s, %s, %s", p.Source, p.Origin(), p.GatewayRoute()); err != nil || got != want {
			t.Errorf("%s: got %q, error %v; want %q", attributes, got, err, want)
		}
	}
}

func TestAResponsesHeadersTellItsStatusItsTimeAndWhetherItIsAStream(t *testing.T) {
	for _, c := range []struct {
		contentType, serviceTime string
		stream                   bool
		took                     time.Duration
	}{
		{"text/html", "0", false, 0},
		{"Text/Event-Stream; charset=utf-8", "25", true, 25 * time.Millisecond},
		{"application/grpc-web+proto", "", true, -time.Millisecond},
		{"multipart/x-mixed-replace;boundary=a", "-5", true, -time.Millisecond},
		{"", "9223372036854775807", false, 365 * 24 * time.Hour},
	} {
		var p ProcessingRequest
		err := p.Scan(processing(t, "", ":status", "201", "content-type", c.contentType, "x-envoy-upstream-service-time", c.serviceTime))
		if err != nil || p.Status() != 201 || p.Stream() != c.stream || p.ServiceTime() != c.took {
			t.Errorf("%+v: got %d, %t, %v, error %v", c, p.Status(), p.Stream(), p.ServiceTime(), err)
		}
	}
}

func FuzzProcessingRequestAgreesWithTheGeneratedCode(f *testing.F) {
	request := processing(f, `"source.address": "192.0.2.1:5"`, ":path", "/\xff", "cookie", "a", "cookie", "b")
	trailers := marshal(f, &procv3.ProcessingRequest{Request: &procv3.ProcessingRequest_ResponseTrailers{}})
	for _, seed := range [][]byte{nil, request, request[:len(request)-1], trailers, slices.Concat(request, request), slices.Concat(request, trailers)} {
		f.Add(seed)
	}
	var p ProcessingRequest
	f.Fuzz(func(t *testing.T, message []byte) {
		err := p.Scan(message)
		var stock procv3.ProcessingRequest
		if proto.Unmarshal(message, &stock) != nil || stock.GetRequest() == nil {
			return
		}
		m := stock.ProtoReflect()
		if phase := m.WhichOneof(m.Descriptor().Oneofs().ByName("request")).Number(); err != nil || int(phase) != int(p.Phase) {
			t.Fatalf("phase %d, error %v; want %d", p.Phase, err, phase)
		}
		lines := map[string][]string{}
		for _, h := range stock.GetRequestHeaders().GetHeaders().GetHeaders() {
			value := string(h.GetRawValue())
			if value == "" {
				value = h.GetValue()
			}
			lines[h.GetKey()] = append(lines[h.GetKey()], value)
		}
		for name, want := range lines {
			if got := p.Values(name); !slices.Equal(got, want) || p.Ended != stock.GetRequestHeaders().GetEndOfStream() {
				t.Fatalf("header %q is %q, want %q; ended %t", name, got, want, p.Ended)
			}
		}
	})
}

func TestProcessingResponsesAreWhatTheGeneratedCodeReads(t *testing.T) {
	header := []respond.Field{{Name: "Retry-After", Value: "7"}, {Name: "Ratelimit", Value: "7"}}
	const mutation = `{"setHeaders": [
		{"header": {"key": "retry-after", "rawValue": "Nw=="}, "appendAction": "OVERWRITE_IF_EXISTS_OR_ADD"},
		{"header": {"key": "ratelimit", "rawValue": "Nw=="}, "append": true}]}`
	for want, message := range map[string][]byte{
		`{"requestHeaders": {}}`: AppendVerdict(nil, &core.Reply{}, nil, false),
		`{"requestHeaders": {}, "modeOverride": {"responseHeaderMode": "SEND", "responseTrailerMode": "SEND"},
			"dynamicMetadata": {"ccguard": {"verdict": "delay"}}}`: AppendVerdict(nil, &core.Reply{Header: header}, &Metadata{Verdict: "delay"}, true),
		`{"immediateResponse": {"status": {"code": 429}, "headers": ` + mutation + `, "body": "6Q==", "details": "refused_by_ccguard"}}`: AppendVerdict(
			nil, &core.Reply{Status: 429, Header: header, Body: []byte("\xe9")}, nil, false),
		`{"responseHeaders": {"response": {"headerMutation": ` + mutation + `}}}`: AppendContinue(nil, ResponseHeaders, header),
		`{"responseTrailers": {}}`: AppendContinue(nil, ResponseTrailers, nil),
	} {
		var got, wanted procv3.ProcessingResponse
		if err := protojson.Unmarshal([]byte(want), &wanted); err != nil {
			t.Fatal(err)
		}
		if err := proto.Unmarshal(message, &got); err != nil || !proto.Equal(&got, &wanted) {
			t.Errorf("error %v, got %s; want %s", err, got.String(), want)
		}
	}
}
