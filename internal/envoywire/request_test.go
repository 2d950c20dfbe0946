package envoywire

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	authv3 "github.com/envoyproxy/go-control-plane/envoy/service/auth/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"
)

func marshal(t testing.TB, m proto.Message) []byte {
	t.Helper()
	b, err := proto.MarshalOptions{Deterministic: true}.Marshal(m)
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func socket(ip string) *authv3.AttributeContext_Peer {
	return &authv3.AttributeContext_Peer{Address: &corev3.Address{Address: &corev3.Address_SocketAddress{
		SocketAddress: &corev3.SocketAddress{Address: ip, PortSpecifier: &corev3.SocketAddress_PortValue{PortValue: 50000}},
	}}}
}

// sample returns a browser's request as Envoy sends it.
func sample(raw bool) *authv3.CheckRequest {
	http := &authv3.AttributeContext_HttpRequest{
		Id: "1234567890", Method: "GET", Path: "/a/b?c=d", Host: "example.com", Scheme: "https", Size: -1, Protocol: "HTTP/2",
		Headers: map[string]string{
			":authority": "example.com", ":method": "GET", ":path": "/a/b?c=d", ":scheme": "https",
			"accept":          "text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8",
			"accept-language": "en-GB,en;q=0.9",
			"cookie":          "session=" + strings.Repeat("x", 200),
			"user-agent":      "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0",
			"x-empty":         "",
			"x-forwarded-for": "192.0.2.1",
		},
	}
	if raw {
		http.HeaderMap = &corev3.HeaderMap{}
		for name, value := range http.GetHeaders() {
			http.HeaderMap.Headers = append(http.HeaderMap.Headers, &corev3.HeaderValue{Key: name, RawValue: []byte(value)})
		}
		http.HeaderMap.Headers = append(http.HeaderMap.Headers, &corev3.HeaderValue{Key: "x-forwarded-for", Value: "192.0.2.2"})
		http.Headers = nil
	}
	return &authv3.CheckRequest{Attributes: &authv3.AttributeContext{
		Source: socket("2001:db8::1"), Destination: socket("10.0.0.1"),
		Request:           &authv3.AttributeContext_Request{Time: &timestamppb.Timestamp{Seconds: 1 << 30}, Http: http},
		ContextExtensions: map[string]string{"policy": "api", "other": "x"},
	}}
}

// agrees checks that whatever the generated code can decode, Scan reads alike.
func agrees(t testing.TB, c *CheckRequest, message []byte) {
	t.Helper()
	err := c.Scan(message)
	absent := c.Values("\xff")
	var stock authv3.CheckRequest
	if proto.Unmarshal(message, &stock) != nil {
		return
	}
	if err != nil || absent != nil {
		t.Fatalf("error %v, absent header %q", err, absent)
	}
	a := stock.GetAttributes()
	http := a.GetRequest().GetHttp()
	got := []string{c.Peer, c.Method, c.Host, c.Path, c.Policy}
	want := []string{
		a.GetSource().GetAddress().GetSocketAddress().GetAddress(),
		http.GetMethod(), http.GetHost(), http.GetPath(), a.GetContextExtensions()["policy"],
	}
	if !slices.Equal(got, want) {
		t.Fatalf("got %q, want %q", got, want)
	}
	if len(http.GetHeaders()) > 0 && http.GetHeaderMap() != nil {
		return // Envoy sends one or the other
	}
	headers := map[string][]string{}
	for name, value := range http.GetHeaders() {
		headers[name] = []string{value}
	}
	for _, h := range http.GetHeaderMap().GetHeaders() {
		value := string(h.GetRawValue())
		if value == "" {
			value = h.GetValue()
		}
		headers[h.GetKey()] = append(headers[h.GetKey()], value)
	}
	for name, want := range headers {
		if got := c.Values(name); !slices.Equal(got, want) {
			t.Fatalf("header %q is %q, want %q", name, got, want)
		}
	}
}

func FuzzScanAgreesWithTheGeneratedCode(f *testing.F) {
	pipe := marshal(f, &authv3.CheckRequest{Attributes: &authv3.AttributeContext{Source: &authv3.AttributeContext_Peer{
		Address: &corev3.Address{Address: &corev3.Address_Pipe{Pipe: &corev3.Pipe{Path: "/run/envoy.sock"}}},
	}}})
	joined, raw := marshal(f, sample(false)), marshal(f, sample(true))
	// Messages that follow each other are merged.
	for _, seed := range [][]byte{nil, joined, raw, pipe, slices.Concat(joined, joined), slices.Concat(raw, raw, pipe), slices.Concat(pipe, raw)} {
		f.Add(seed)
	}
	var reused CheckRequest
	f.Fuzz(func(t *testing.T, message []byte) { agrees(t, &reused, message) })
}

func TestScanAgreesWithTheGeneratedCodeOnEveryChangedByte(t *testing.T) {
	var reused CheckRequest
	for _, raw := range []bool{false, true} {
		message := marshal(t, sample(raw))
		for i := range message {
			for bit := range 8 {
				message[i] ^= 1 << bit
				agrees(t, &reused, message)
				message[i] ^= 1 << bit
			}
		}
	}
}

func TestScanTakesTextThatIsNotUTF8(t *testing.T) {
	message := bytes.ReplaceAll(marshal(t, sample(false)), []byte("/a/b"), []byte("/\xff/\xc0"))
	if proto.Unmarshal(message, new(authv3.CheckRequest)) == nil {
		t.Error("the generated code takes it too")
	}
	var c CheckRequest
	if err := c.Scan(message); err != nil || c.Path != "/\xff/\xc0?c=d" {
		t.Errorf("path %q, error %v", c.Path, err)
	}
}

func TestScanRefusesAMessageCutShort(t *testing.T) {
	message := marshal(t, sample(true))
	var c CheckRequest
	for n := 1; n < len(message); n++ {
		if err := c.Scan(message[:n]); !errors.Is(err, ErrMalformed) {
			t.Fatalf("%d of %d bytes: %v", n, len(message), err)
		}
	}
}

func TestScanAllocatesNothing(t *testing.T) {
	message, name := marshal(t, sample(true)), "x-forwarded-for"
	var c CheckRequest
	if n := testing.AllocsPerRun(100, func() {
		if c.Scan(message) != nil || len(c.Values(name)) != 2 {
			t.Fatal("misread")
		}
	}); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func BenchmarkDecode(b *testing.B) {
	message, name := marshal(b, sample(true)), "x-forwarded-for"
	var c CheckRequest
	for _, way := range []struct {
		name   string
		decode func() error
	}{
		{"generated", func() error { return proto.Unmarshal(message, new(authv3.CheckRequest)) }},
		{"scan", func() error { return c.Scan(message) }},
		{"scan and a header", func() error { defer c.Values(name); return c.Scan(message) }},
	} {
		b.Run(way.name, func(b *testing.B) {
			for b.Loop() {
				if err := way.decode(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
