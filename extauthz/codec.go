package extauthz

import (
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
)

// frame is a message as it is on the wire. Whoever receives one frees it; gRPC
// frees one that is sent.
type frame struct{ mem.BufferSlice }

// bytes returns the message in one piece, valid until the frame is freed.
func (f *frame) bytes() []byte {
	if len(f.BufferSlice) != 1 {
		whole := f.MaterializeToBuffer(mem.DefaultBufferPool())
		f.Free()
		f.BufferSlice = append(f.BufferSlice[:0], whole)
	}
	return f.BufferSlice[0].ReadOnlyData()
}

// codec passes frames through, and leaves other messages to the stock codec. It
// is set on our server and never registered, since Caddy has other gRPC users.
type codec struct{ encoding.CodecV2 }

func newCodec() codec { return codec{encoding.GetCodecV2(proto.Name)} }

func (c codec) Marshal(message any) (mem.BufferSlice, error) {
	if f, ok := message.(*frame); ok {
		return f.BufferSlice, nil
	}
	return c.CodecV2.Marshal(message)
}

func (c codec) Unmarshal(data mem.BufferSlice, message any) error {
	if f, ok := message.(*frame); ok {
		data.Ref()
		f.BufferSlice = append(f.BufferSlice[:0], data...)
		return nil
	}
	return c.CodecV2.Unmarshal(data, message)
}
