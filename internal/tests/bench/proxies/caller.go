package main

import (
	"bufio"
	"bytes"
	"net"
	"time"

	auth "github.com/envoyproxy/go-control-plane/envoy/service/auth/v3"
	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
	"google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/ccguard/ccguard/internal/tests/testbed"
)

// Sizes that HTTP/2 fixes, or starts with.
const (
	initialWindow   = 1<<16 - 1
	largestWindow   = 1<<31 - 1
	headerTableSize = 4096
)

// callHeaders are those that Envoy sends with a check.
var callHeaders = []hpack.HeaderField{
	{Name: ":method", Value: "POST"},
	{Name: ":scheme", Value: "http"},
	{Name: ":path", Value: auth.Authorization_Check_FullMethodName},
	{Name: ":authority", Value: "ccguard"},
	{Name: "te", Value: "trailers"},
	{Name: "grpc-timeout", Value: "1250m"},
	{Name: "content-type", Value: "application/grpc"},
	{Name: "x-envoy-internal", Value: "true"},
	{Name: "x-forwarded-for", Value: "127.0.0.1"},
	{Name: "x-envoy-expected-rq-timeout-ms", Value: "1250"},
}

// A caller keeps inFlight checks going on one connection. It writes the frames
// itself, since a grpc-go client is slower than the servers and would leave them idle.
type caller struct {
	t       testbed.T
	link    *bufio.ReadWriter
	frames  *http2.Framer
	encoder *hpack.Encoder
	block   bytes.Buffer
	// window is how many bytes the server will take on the connection.
	window      int
	sent, ended int
	refused     int
}

// calls returns a function that calls a server for a time, and carries on through the crowd where it left off.
func calls(t testbed.T, addr string, clients crowd) func(time.Duration) sample {
	message, next := newCheckMessage(t), 0
	return func(d time.Duration) sample {
		conn, err := net.Dial("tcp", addr)
		must(t, err)
		defer conn.Close()
		start := time.Now()
		must(t, conn.SetDeadline(start.Add(d+10*time.Second)))
		c := newCaller(t, conn)
		for more := true; more || c.ended < c.sent; more = time.Since(start) < d {
			for more && c.sent-c.ended < inFlight && c.window >= len(message.bytes) {
				if clients != oneClient { // who is in no other crowd
					next = next%int(clients) + 1
				}
				message.setClient(next)
				c.send(message.bytes)
			}
			if c.link.Reader.Buffered() == 0 {
				must(t, c.link.Flush())
			}
			c.receive()
		}
		return sample{requests: c.ended, refused: c.refused, elapsed: time.Since(start)}
	}
}

func newCaller(t testbed.T, conn net.Conn) *caller {
	const buffer = 64 << 10
	c := &caller{t: t, window: initialWindow, link: bufio.NewReadWriter(bufio.NewReaderSize(conn, buffer), bufio.NewWriterSize(conn, buffer))}
	c.encoder = hpack.NewEncoder(&c.block)
	c.frames = http2.NewFramer(c.link, c.link)
	c.frames.ReadMetaHeaders = hpack.NewDecoder(headerTableSize, nil)
	_, err := c.link.WriteString(http2.ClientPreface)
	must(t, err)
	must(t, c.frames.WriteSettings())
	must(t, c.frames.WriteWindowUpdate(0, largestWindow-initialWindow))
	return c
}

func (c *caller) send(message []byte) {
	c.block.Reset()
	for _, h := range callHeaders {
		must(c.t, c.encoder.WriteField(h))
	}
	stream := uint32(2*c.sent + 1)
	must(c.t, c.frames.WriteHeaders(http2.HeadersFrameParam{StreamID: stream, BlockFragment: c.block.Bytes(), EndHeaders: true}))
	must(c.t, c.frames.WriteData(stream, true, message))
	c.sent++
	c.window -= len(message)
}

func (c *caller) receive() {
	frame, err := c.frames.ReadFrame()
	must(c.t, err)
	switch f := frame.(type) {
	case *http2.DataFrame:
		c.readAnswer(f.Data())
	case *http2.MetaHeadersFrame:
		if f.StreamEnded() {
			c.readTrailers(f.Fields)
		}
	case *http2.WindowUpdateFrame:
		if f.StreamID == 0 {
			c.window += int(f.Increment)
		}
	case *http2.SettingsFrame:
		if !f.IsAck() {
			must(c.t, c.frames.WriteSettingsAck())
		}
	case *http2.PingFrame:
		must(c.t, c.frames.WritePing(true, f.Data))
	default:
		c.t.Fatalf("the server sent %v", frame)
	}
}

// readAnswer decodes only the status, the first field of a CheckResponse.
func (c *caller) readAnswer(message []byte) {
	number, _, n := protowire.ConsumeTag(message[grpcPrefix:])
	if n < 0 || number != 1 {
		return // No status admits.
	}
	field, _ := protowire.ConsumeBytes(message[grpcPrefix+n:])
	var s status.Status
	must(c.t, proto.Unmarshal(field, &s))
	if s.GetCode() != 0 {
		c.refused++
	}
}

func (c *caller) readTrailers(fields []hpack.HeaderField) {
	for _, f := range fields {
		if f.Name == "grpc-status" && f.Value == "0" {
			c.ended++
			return
		}
	}
	c.t.Fatalf("a call failed: %v", fields)
}
