package extauthz

import (
	"context"
	"errors"
	"io"
	"slices"
	"testing"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	procv3 "github.com/envoyproxy/go-control-plane/envoy/service/ext_proc/v3"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"

	"github.com/ccguard/ccguard/core"
)

type processStream = procv3.ExternalProcessor_ProcessClient

func httpHeaders(ended bool, namesAndValues ...string) *procv3.HttpHeaders {
	h := &procv3.HttpHeaders{Headers: &corev3.HeaderMap{}, EndOfStream: ended}
	for pair := range slices.Chunk(namesAndValues, 2) {
		h.Headers.Headers = append(h.Headers.Headers, &corev3.HeaderValue{Key: pair[0], RawValue: []byte(pair[1])})
	}
	return h
}

func requestHeaders(ended bool, more ...string) *procv3.ProcessingRequest {
	return &procv3.ProcessingRequest{Request: &procv3.ProcessingRequest_RequestHeaders{
		RequestHeaders: httpHeaders(ended, append([]string{":method", "GET", ":authority", "example.com", ":path", "/"}, more...)...),
	}}
}

func responseHeaders(namesAndValues ...string) *procv3.ProcessingRequest {
	return &procv3.ProcessingRequest{Request: &procv3.ProcessingRequest_ResponseHeaders{ResponseHeaders: httpHeaders(false, namesAndValues...)}}
}

// open starts a stream with the given gRPC metadata.
func (g *guard) open(namesAndValues ...string) processStream {
	g.t.Helper()
	stream, err := procv3.NewExternalProcessorClient(g.conn).Process(metadata.AppendToOutgoingContext(g.t.Context(), namesAndValues...))
	g.must(err)
	return stream
}

func (g *guard) exchange(stream processStream, m *procv3.ProcessingRequest) *procv3.ProcessingResponse {
	g.t.Helper()
	g.must(stream.Send(m))
	answer, err := stream.Recv()
	g.must(err)
	return answer
}

// begin sends a request's headers, and checks the HTTP status of the refusal, or 0 for none.
func (g *guard) begin(status int, more ...string) processStream {
	g.t.Helper()
	stream := g.open(append([]string{peerKey, "192.0.2.1:5"}, more...)...)
	if answer := g.exchange(stream, requestHeaders(true)); int(answer.GetImmediateResponse().GetStatus().GetCode()) != status {
		g.t.Fatalf("got %v, want status %d", answer, status)
	}
	return stream
}

// expectEnd waits for the end that Envoy takes for no failure.
func (g *guard) expectEnd(stream processStream) {
	g.t.Helper()
	if answer, err := stream.Recv(); !errors.Is(err, io.EOF) {
		g.t.Fatalf("got %v, %v; want the stream's end", answer, err)
	}
}

func TestAStreamEndsOnceThePolicyNeedsNoMore(t *testing.T) {
	for _, g := range []*guard{start(t, rule("sliding_log 1/1m")), startOnCallersServer(t, rule("sliding_log 1/1m"))} {
		early := g.open()
		if g.exchange(early, responseHeaders(":status", "401")).GetResponseHeaders() == nil {
			t.Error("the answer of an earlier filter does not go on")
		}
		g.expectEnd(early)
		g.expectEnd(g.begin(0))
		g.expectEnd(g.begin(429))
	}
}

func TestTrailersEndALease(t *testing.T) {
	g := start(t, rule("concurrency 1"))
	stream := g.begin(0)
	g.exchange(stream, responseHeaders(":status", "200", "content-type", "application/grpc"))
	g.begin(429)
	if g.exchange(stream, &procv3.ProcessingRequest{Request: &procv3.ProcessingRequest_ResponseTrailers{}}).GetResponseTrailers() == nil {
		t.Error("the trailers do not go on")
	}
	g.expectEnd(stream)
	g.begin(0)
}

func TestWithoutTheClientsAddressExtProcDecidesNothing(t *testing.T) {
	g := start(t, rule("sliding_log 1/1m"))
	stream := g.open(peerKey, "-")
	g.must(stream.Send(requestHeaders(true)))
	if _, err := stream.Recv(); !errors.Is(err, errNoPeer) || g.logs.FilterMessageSnippet("ccguard-peer").Len() != 1 {
		t.Errorf("got %v, and logged %v", err, g.logs.All())
	}
	g.begin(0, peerKey, "/run/envoy.sock")
}

func TestAPanicInExtProcAdmitsNothing(t *testing.T) {
	g := start(t, rule("sliding_log 1/1m"))
	g.broken.Store(true)
	g.begin(500)
	g.broken.Store(false)
	g.begin(0)
}

func TestShutdownAnswersAHeldStreamAndEndsAFollowedOneCleanly(t *testing.T) {
	g := start(t, "policy default {\nrule a {\n"+slowQueue+"\n}\nrule b {\nconcurrency 5\n}\n}")
	followed := g.begin(0)
	g.begin(429) // a wait of 50 s does not fit the default timeout
	held := g.open(peerKey, "192.0.2.1:5", timeoutKey, "2m")
	g.must(held.Send(requestHeaders(true)))
	g.awaitHeld(1)

	stopped := make(chan struct{})
	go func() {
		g.Shutdown(context.Background())
		close(stopped)
	}()
	g.letGo()
	g.expectEnd(followed)
	g.engine.Drain()
	if answer, err := held.Recv(); answer.GetRequestHeaders() == nil {
		t.Errorf("the held request got %v, %v", answer, err)
	}
	<-stopped
}

func TestAnUploadIsNoPartOfTheLatency(t *testing.T) {
	const elapsed = 5 * time.Second
	s := new(service)
	for _, c := range []struct {
		name, length, status, serviceTime string
		want                              core.Response
	}{
		{"no body", "", "502", "", core.Response{Status: 502, Latency: elapsed}},
		{"a small body, where Envoy gives no times", "100", "500", "", core.Response{Status: 500, Latency: elapsed}},
		{"a large one there", "100000", "200", "", core.Response{Status: 200, Latency: -1}},
		{"Envoy's time", "100000", "500", "19", core.Response{Status: 500, Latency: 20 * time.Millisecond}},
		{"a small body that never ended", "100", "500", "", core.Response{Status: 499, Latency: -1}},
		{"Envoy's timeout", "100", "504", "", core.Response{Status: 504, Latency: elapsed}},
	} {
		var x exchange
		request, err := proto.Marshal(requestHeaders(c.length == "", "content-length", c.length))
		response, otherErr := proto.Marshal(responseHeaders(":status", c.status, "x-envoy-upstream-service-time", c.serviceTime))
		if err := errors.Join(err, otherErr, x.request.Scan(request), x.response.Scan(response)); err != nil {
			t.Fatal(err)
		}
		if got := s.responseOf(&x, elapsed); got != c.want {
			t.Errorf("%s: got %+v, want %+v", c.name, got, c.want)
		}
	}
}
