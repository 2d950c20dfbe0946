// Package envoywire reads and writes the few fields of Envoy's ext_authz, ext_proc
// and access log messages that ccguard needs, straight on the protobuf wire format.
//
// Beside being several times cheaper than the generated code, it accepts strings
// that are not UTF-8. The generated code fails the whole message on one, and a
// failed check lets the request through.
//
// Strings that are read are views of the message, valid as long as its bytes
// are. Tests hold every reader and writer to the generated code.
package envoywire

import (
	"errors"
	"unsafe"

	"google.golang.org/protobuf/encoding/protowire"
)

// ErrMalformed means that a message is not protobuf.
var ErrMalformed = errors.New("malformed protobuf message")

// A tag is a field's number and wire type, as they are on the wire. A field of
// another wire type than expected thus counts as unknown, as protobuf requires.
const (
	varint    = uint64(protowire.VarintType)
	delimited = uint64(protowire.BytesType)

	// The fields of any map's entries.
	entryKey   = 1<<3 | delimited
	entryValue = 2<<3 | delimited
)

// fields walks over one message. A malformed field ends the walk and sets *bad.
type fields struct {
	rest []byte
	bad  *bool

	tag    uint64
	bytes  []byte // of a delimited field
	number uint64 // of a varint field
}

func (f *fields) next() bool {
	b := f.rest
	if len(b) == 0 {
		return false
	}
	// Nearly every field is a short string with a small number.
	if len(b) > 1 && b[0]&0x87 == byte(delimited) && b[1] < 0x80 {
		if end := 2 + int(b[1]); end <= len(b) {
			f.tag, f.bytes, f.rest = uint64(b[0]), b[2:end], b[end:]
			return true
		}
	}
	num, kind, n := protowire.ConsumeTag(b)
	if n >= 0 {
		b = b[n:]
		switch uint64(kind) {
		case delimited:
			f.bytes, n = protowire.ConsumeBytes(b)
		case varint:
			f.number, n = protowire.ConsumeVarint(b)
		default:
			n = protowire.ConsumeFieldValue(num, kind, b)
		}
	}
	if n < 0 {
		*f.bad = true
		return false
	}
	f.tag, f.rest = protowire.EncodeTag(num, kind), b[n:]
	return true
}

// seek moves to the next field with that tag. A message field may come in
// several pieces, which protobuf merges, so callers loop over them all.
func (f *fields) seek(tag uint64) bool {
	for f.next() {
		if f.tag == tag {
			return true
		}
	}
	return false
}

// message returns the fields of the current field.
func (f *fields) message() fields { return fields{rest: f.bytes, bad: f.bad} }

// text returns a view of the current field.
func (f *fields) text() string { return view(f.bytes) }

func view(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// stringValue returns the text of the current field, which is an entry of a Struct.
func (f *fields) stringValue() (text string) {
	for entry := f.message(); entry.seek(entryValue); {
		for value := entry.message(); value.seek(valueString); {
			text = value.text()
		}
	}
	return text
}

// key returns the key of the current field, which is a map entry.
func (f *fields) key() (key string) {
	for entry := f.message(); entry.seek(entryKey); {
		key = entry.text()
	}
	return key
}
