package extauthz

import (
	"testing"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	datav3 "github.com/envoyproxy/go-control-plane/envoy/data/accesslog/v3"
	accesslogv3 "github.com/envoyproxy/go-control-plane/envoy/service/accesslog/v3"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// report sends the access log entry of a request, and waits until it is read.
func (g *guard) report(metadata *structpb.Struct, status uint32) {
	g.t.Helper()
	stream, err := accesslogv3.NewAccessLogServiceClient(g.conn).StreamAccessLogs(g.t.Context())
	g.must(err)
	g.must(stream.Send(&accesslogv3.StreamAccessLogsMessage{LogEntries: &accesslogv3.StreamAccessLogsMessage_HttpLogs{
		HttpLogs: &accesslogv3.StreamAccessLogsMessage_HTTPAccessLogEntries{LogEntry: []*datav3.HTTPAccessLogEntry{{
			CommonProperties: &datav3.AccessLogCommon{Metadata: &corev3.Metadata{
				FilterMetadata: map[string]*structpb.Struct{"envoy.filters.http.ext_authz": metadata},
			}},
			Response: &datav3.HTTPResponseProperties{ResponseCode: wrapperspb.UInt32(status)},
		}}},
	}}))
	_, err = stream.CloseAndRecv()
	g.must(err)
}

func TestReportedResponsesCount(t *testing.T) {
	g := start(t, rule("count_status 4xx\nsliding_log 2/1m"))
	for _, status := range []uint32{200, 404, 500, 200, 401} {
		g.report(g.expect(0, ask{}).GetDynamicMetadata(), status)
	}
	if got := told(g.expect(429, ask{}), "receipt"); got != "" {
		t.Errorf("our own refusal has the receipt %q", got)
	}
	g.expect(0, ask{peer: "192.0.2.2"})
}

func TestAResponseMayBeReportedToAnotherNode(t *testing.T) {
	rules := rule("count_status 404\nsliding_log 1/1m")
	first, second := start(t, rules), start(t, rules)
	second.report(first.expect(0, ask{}).GetDynamicMetadata(), 404)
	second.expect(429, ask{})
}

func TestStrayReportsChangeNothing(t *testing.T) {
	g := start(t, rule("count_status 404\nsliding_log 1/1m"))
	for key, value := range map[string]string{"policy": "gone", "receipt": "\x00?"} {
		stray := g.expect(0, ask{}).GetDynamicMetadata()
		stray.Fields[key] = structpb.NewStringValue(value)
		g.report(stray, 404)
	}
	g.expect(0, ask{})
	if n := g.logs.FilterMessageSnippet("unreadable receipt").Len(); n != 1 {
		t.Errorf("%d log lines", n)
	}
}
