package envoywire

import (
	"bytes"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/ccguard/ccguard/core"
	"github.com/ccguard/ccguard/internal/requests/respond"
)

// The tags of envoy.service.auth.v3.CheckResponse and the messages within it.
const (
	responseStatus   = 1<<3 | delimited
	responseDenied   = 2<<3 | delimited
	responseOK       = 3<<3 | delimited
	responseMetadata = 4<<3 | delimited

	statusCode = 1<<3 | varint // of both google.rpc.Status and HttpStatus

	deniedStatus      = 1<<3 | delimited
	deniedHeaders     = 2<<3 | delimited
	deniedBody        = 3<<3 | delimited
	okResponseHeaders = 6<<3 | delimited

	optionHeader = 1<<3 | delimited
	optionAction = 3<<3 | varint

	structFields = 1<<3 | delimited
	valueString  = 3<<3 | delimited
	valueStruct  = 5<<3 | delimited
)

const (
	permissionDenied = 7 // google.rpc.Code
	// overwriteOrAdd is the append action that every version of Envoy takes alike.
	overwriteOrAdd = 2
)

// Allow is the whole CheckResponse for a request that is simply allowed.
const Allow = string(rune(responseStatus)) + "\x00"

// The keys of the dynamic metadata.
const (
	keyVerdict = "verdict"
	keyRule    = "rule"
	keyShadow  = "shadow"
	keyPolicy  = "policy"
	keyReceipt = "receipt"
)

// Metadata is what Envoy keeps with a request, for its access logs. All of it
// must be UTF-8. Empty fields are left out.
type Metadata struct {
	Verdict, Rule, Shadow, Policy string
	Receipt                       []byte
}

// AppendResponse appends the CheckResponse that makes Envoy give reply.
func AppendResponse(dst []byte, reply *core.Reply, m *Metadata) []byte {
	w := writer(dst)
	if reply.Status == 0 {
		w = append(w, Allow...)
		ok := w.open(responseOK)
		w.headers(okResponseHeaders, reply.Header)
		w.close(ok)
	} else {
		w.status(responseStatus, permissionDenied)
		denied := w.open(responseDenied)
		w.status(deniedStatus, uint64((*respond.Reply)(reply).ClientStatus()))
		w.headers(deniedHeaders, reply.Header)
		body := reply.Body
		if !utf8.Valid(body) {
			// Envoy would take that for a failed check, and let the request through.
			body = bytes.ToValidUTF8(body, []byte("\uFFFD"))
		}
		put(&w, deniedBody, body)
		w.close(denied)
	}

	metadata := w.open(responseMetadata)
	w.metadata(m)
	w.close(metadata)
	return w
}

// writer appends fields whose tags fit one byte.
type writer []byte

// open starts a message field, and returns what close needs. Its length is a
// varint padded to four bytes, so that it can be filled in afterwards.
func (w *writer) open(tag uint64) int {
	*w = append(*w, byte(tag), 0, 0, 0, 0)
	return len(*w)
}

func (w *writer) close(start int) {
	n := len(*w) - start
	copy((*w)[start-4:], []byte{byte(n) | 0x80, byte(n>>7) | 0x80, byte(n>>14) | 0x80, byte(n >> 21)})
}

func (w *writer) status(tag, code uint64) {
	status := w.open(tag)
	*w = protowire.AppendVarint(append(*w, byte(statusCode)), code)
	w.close(status)
}

// metadata appends the fields of a Struct.
func (w *writer) metadata(m *Metadata) {
	putMetadata(w, keyVerdict, m.Verdict)
	putMetadata(w, keyRule, m.Rule)
	putMetadata(w, keyShadow, m.Shadow)
	putMetadata(w, keyPolicy, m.Policy)
	putMetadata(w, keyReceipt, m.Receipt)
}

// header appends the HeaderValue of a HeaderValueOption. ext_authz reads only its value, and ext_proc only its raw_value.
func (w *writer) header(field *respond.Field, valueTag uint64) {
	h := w.open(optionHeader)
	put(w, headerKey, field.Name)
	lowerCase((*w)[len(*w)-len(field.Name):])
	put(w, valueTag, field.Value)
	w.close(h)
}

func (w *writer) headers(tag uint64, headers []respond.Field) {
	for i := range headers {
		option := w.open(tag)
		w.header(&headers[i], headerValue)
		// The action that is left out appends. On a denial there is nothing to append to.
		if tag == deniedHeaders || !respond.IsList(headers[i].Name) {
			*w = append(*w, byte(optionAction), overwriteOrAdd)
		}
		w.close(option)
	}
}

// lowerCase takes a name of letters, digits and hyphens, which differ from their lower case in one bit at most.
func lowerCase(name []byte) {
	for i := range name {
		name[i] |= 'a' - 'A'
	}
}

func put[T string | []byte](w *writer, tag uint64, text T) {
	*w = protowire.AppendVarint(append(*w, byte(tag)), uint64(len(text)))
	*w = append(*w, text...)
}

func putMetadata[T string | []byte](w *writer, key string, text T) {
	if len(text) == 0 {
		return
	}
	entry := w.open(structFields)
	put(w, entryKey, key)
	value := w.open(entryValue)
	put(w, valueString, text)
	w.close(value)
	w.close(entry)
}
