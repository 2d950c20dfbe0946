package envoywire

import (
	"net/http"
	"time"

	"github.com/ccguard/ccguard/internal/requests/respond"
)

// The tags of envoy.service.accesslog.v3.StreamAccessLogsMessage and the
// messages within it.
const (
	logsHTTP    = 2<<3 | delimited
	logsEntries = 1<<3 | delimited

	logCommon   = 1<<3 | delimited
	logResponse = 4<<3 | delimited

	commonFirstSent     = 7<<3 | delimited
	commonLastSent      = 8<<3 | delimited
	commonFirstReceived = 9<<3 | delimited
	commonLastReceived  = 10<<3 | delimited
	commonMetadata      = 17<<3 | delimited
	commonDuration      = 23<<3 | delimited
	commonType          = 33<<3 | varint

	metadataFilters = 1<<3 | delimited
	responseCode    = 1<<3 | delimited
	responseHeaders = 4<<3 | delimited
	wrappedValue    = 1<<3 | varint
	durationSeconds = 1<<3 | varint
	durationNanos   = 2<<3 | varint
)

const (
	// metadataNamespace is where Envoy keeps the metadata of a CheckResponse.
	metadataNamespace = "envoy.filters.http.ext_authz"
	// downstreamEnd is the AccessLogType of a request's last entry. Old versions
	// of Envoy set no type, and write no other entry.
	downstreamEnd = 6
	// downstreamPeriodic is that of an entry on a request in progress.
	downstreamPeriodic = 5
)

// Outcome is what became of a request whose Metadata had a Receipt.
type Outcome struct {
	Policy, Receipt string
	// Status is 0 if there is none yet, or the client left before there was one.
	// A 5xx during the upload is 499, since a client can bring it about by stalling.
	Status int
	// Latency is how long the origin kept the request waiting for an answer, so
	// neither queueing nor a slow client is part of it. It is negative if the
	// origin did not have the whole request before it answered, or gave up.
	Latency time.Duration
	// Pending marks an entry that Envoy wrote before the request ended. Envoy does
	// not say when, so the Latency of one that the origin has yet to answer is 0.
	Pending bool
	// Stream is known only if Envoy logs the response's Content-Type.
	Stream bool
	// Duration runs from the start of Latency to the origin's last byte. It is 0 if either is missing.
	Duration time.Duration
}

// ScanOutcomes calls report for each request in a StreamAccessLogsMessage that
// has a receipt.
func ScanOutcomes(message []byte, report func(Outcome)) error {
	var bad bool
	for logs := (fields{rest: message, bad: &bad}); logs.seek(logsHTTP); {
		for entries := logs.message(); entries.seek(logsEntries); {
			e := logEntry{firstSent: -1, lastSent: -1, firstReceived: -1, lastReceived: -1, duration: -1}
			e.scan(entries.message())
			if !bad && e.Receipt != "" && (e.kind == 0 || e.kind == downstreamEnd || e.kind == downstreamPeriodic) {
				e.Latency, e.Pending = e.latency(), e.kind == downstreamPeriodic
				if e.Latency >= 0 {
					e.Duration = max(e.lastReceived-e.lastSent, 0)
				}
				if e.Status >= http.StatusInternalServerError && e.stillSending() {
					e.Status = respond.StatusClientGone
				}
				report(e.Outcome)
			}
		}
	}
	if bad {
		return ErrMalformed
	}
	return nil
}

type logEntry struct {
	Outcome
	kind uint64
	// Times since the request began, or -1. Sent and received are to and from the origin.
	firstSent, lastSent, firstReceived, lastReceived, duration time.Duration
}

// stillSending reports whether the origin had only a part of the request when it answered, or at the end.
func (e *logEntry) stillSending() bool {
	return e.firstSent >= 0 && (e.lastSent < 0 || e.firstReceived >= 0 && e.firstReceived < e.lastSent)
}

func (e *logEntry) latency() time.Duration {
	switch {
	case e.stillSending():
	case e.lastSent >= 0 && e.firstReceived >= 0:
		return e.firstReceived - e.lastSent
	case e.lastSent >= 0: // no answer yet, or Envoy or the client gave up
		return max(e.duration-e.lastSent, 0)
	}
	return -1
}

func (e *logEntry) scan(f fields) {
	for f.next() {
		switch f.tag {
		case logCommon:
			e.scanCommon(f.message())
		case logResponse:
			e.scanResponse(f.message())
		}
	}
}

func (e *logEntry) scanResponse(f fields) {
	for f.next() {
		switch f.tag {
		case responseCode:
			for code := f.message(); code.seek(wrappedValue); {
				e.Status = int(uint32(code.number))
			}
		case responseHeaders:
			if h := scanHeader(f.bytes, false, f.bad); h.name == "content-type" {
				e.Stream = isStream(h.value)
			}
		}
	}
}

func (e *logEntry) scanCommon(f fields) {
	for f.next() {
		switch f.tag {
		case commonFirstSent:
			e.firstSent = scanDuration(f.message())
		case commonLastSent:
			e.lastSent = scanDuration(f.message())
		case commonFirstReceived:
			e.firstReceived = scanDuration(f.message())
		case commonLastReceived:
			e.lastReceived = scanDuration(f.message())
		case commonDuration:
			e.duration = scanDuration(f.message())
		case commonType:
			e.kind = f.number
		case commonMetadata:
			for filter := f.message(); filter.seek(metadataFilters); {
				if filter.key() != metadataNamespace {
					continue
				}
				for ours := filter.message(); ours.seek(entryValue); {
					e.scanMetadata(ours.message())
				}
			}
		}
	}
}

func (e *logEntry) scanMetadata(f fields) {
	for f.seek(structFields) {
		switch f.key() {
		case keyPolicy:
			e.Policy = f.stringValue()
		case keyReceipt:
			e.Receipt = f.stringValue()
		}
	}
}

func scanDuration(f fields) (d time.Duration) {
	for f.next() {
		switch f.tag {
		case durationSeconds:
			d += time.Duration(f.number) * time.Second
		case durationNanos:
			d += time.Duration(int32(f.number))
		}
	}
	return d
}
