package envoywire

import (
	"github.com/ccguard/ccguard/core"
	"github.com/ccguard/ccguard/internal/requests/respond"
)

// The tags of envoy.service.ext_proc.v3.ProcessingResponse and the messages within it.
const (
	processingImmediate = 7<<3 | delimited
	processingMetadata  = 8<<3 | delimited
	processingMode      = 9<<3 | delimited

	immediateStatus  = 1<<3 | delimited
	immediateHeaders = 2<<3 | delimited
	immediateBody    = 3<<3 | delimited
	immediateDetails = 5<<3 | delimited

	headersCommon  = 1<<3 | delimited
	commonMutation = 2<<3 | delimited
	mutationSet    = 1<<3 | delimited
	optionAppend   = 2<<3 | delimited

	modeResponseHeaders  = 2<<3 | varint
	modeResponseTrailers = 6<<3 | varint
	modeSend             = 1
)

// processingNamespace is where Envoy keeps the metadata of a ProcessingResponse.
// Envoy Gateway allows none that starts with "envoy.filters.http".
const processingNamespace = "ccguard"

// answerTag returns the field of a ProcessingResponse that answers the phase.
func (p Phase) answerTag() uint64 { return uint64(p-1)<<3 | delimited }

// AppendVerdict appends the answer to RequestHeaders that makes Envoy give reply. m may be nil.
//
// With follow, it asks for the response's header and trailers, and for no body. Envoy then
// keeps the stream open until the response has ended, whether or not that has trailers.
func AppendVerdict(dst []byte, reply *core.Reply, m *Metadata, follow bool) []byte {
	w := writer(dst)
	if reply.Status == 0 {
		w = append(w, byte(RequestHeaders.answerTag()), 0)
	} else {
		immediate := w.open(processingImmediate)
		w.status(immediateStatus, uint64((*respond.Reply)(reply).ClientStatus()))
		w.mutation(immediateHeaders, reply.Header)
		put(&w, immediateBody, reply.Body)
		put(&w, immediateDetails, "refused_by_ccguard")
		w.close(immediate)
	}
	if follow {
		w = append(w, byte(processingMode), 4, byte(modeResponseHeaders), modeSend, byte(modeResponseTrailers), modeSend)
	}
	if m != nil {
		namespaces := w.open(processingMetadata)
		entry := w.open(structFields)
		put(&w, entryKey, processingNamespace)
		value := w.open(entryValue)
		ours := w.open(valueStruct)
		w.metadata(m)
		for _, start := range [...]int{ours, value, entry, namespaces} {
			w.close(start)
		}
	}
	return w
}

// AppendContinue appends the answer that lets a phase go on. Only ResponseHeaders can be given headers to add.
func AppendContinue(dst []byte, phase Phase, headers []respond.Field) []byte {
	w := writer(dst)
	answer := w.open(phase.answerTag())
	if len(headers) > 0 {
		common := w.open(headersCommon)
		w.mutation(commonMutation, headers)
		w.close(common)
	}
	w.close(answer)
	return w
}

func (w *writer) mutation(tag uint64, headers []respond.Field) {
	mutation := w.open(tag)
	for i := range headers {
		option := w.open(mutationSet)
		w.header(&headers[i], headerRawValue)
		if respond.IsList(headers[i].Name) {
			*w = append(*w, byte(optionAppend), 2, byte(wrappedValue), 1)
		} else {
			*w = append(*w, byte(optionAction), overwriteOrAdd)
		}
		w.close(option)
	}
	w.close(mutation)
}
