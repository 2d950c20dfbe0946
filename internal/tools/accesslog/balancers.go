package accesslog

import (
	"net/netip"
	"strings"
	"time"
)

// The logs of load balancers have bare words up to the quoted request.

// haproxyTime has no zone, and takes a fraction of a second.
const haproxyTime = "[02/Jan/2006:15:04:05]"

// parseHAProxy reads HAProxy's HTTP log,
//
//	peer:port [time] frontend backend/server TR/Tw/Tc/Tr/Ta status size - - state conns queues {headers} "request"
//
// The log does not name the captured headers, so they are of no use.
func parseHAProxy(words []string, quoted string, e *Entry) (Format, error) {
	for i := 1; i+4 < len(words); i++ {
		if words[i][0] != '[' || strings.Count(words[i+3], "/") != 4 {
			continue
		}
		arrived, err := time.Parse(haproxyTime, words[i])
		if err != nil {
			return "", errTime
		}
		request, _, ok := cutQuoted(quoted)
		if !ok {
			return "", errCut
		}
		e.Time, e.Holds = arrived, e.Holds|Fractions|Address
		if e.Peer = withoutPrefix(words[i-1], parseWithPort); !e.Peer.IsValid() && !strings.Contains(words[i-1], "unix:") {
			return "", errFormat
		}
		timers := words[i+3]
		e.setLatency(timers[strings.LastIndexByte(timers, '/')+1:], time.Millisecond)
		e.setRequestLine(request)
		return HAProxy, e.setStatus(strings.Replace(words[i+4], "-1", "-", 1))
	}
	return "", errFormat
}

// parseALB reads the log of an AWS Application or Classic Load Balancer,
//
//	ended balancer peer:port target:port in origin out status origin-status received sent "request" "agent"
//
// to which the former adds `cipher protocol group "trace" "domain" "certificate" priority arrived`.
func parseALB(words []string, quoted string, e *Entry) (Format, error) {
	const before, arrivedAt = 11, 7
	if len(words) < before {
		return "", errFormat
	}
	words = words[len(words)-before:]
	ended, err := time.Parse(time.RFC3339, words[0])
	if e.Peer = parseWithPort(words[2]); err != nil || !e.Peer.IsValid() {
		return "", errFormat
	}
	request, rest, _ := cutQuoted(quoted)
	agent, rest, ok := cutQuoted(rest)
	if !ok {
		return "", errCut
	}
	e.setLatency(words[5], time.Second)
	if after := strings.Fields(rest); len(after) > arrivedAt {
		if arrived, err := time.Parse(time.RFC3339, after[arrivedAt]); err == nil {
			e.setLatency(ended.Sub(arrived).String(), 0)
		}
	}
	e.Time = ended.UTC().Add(-max(e.Latency, 0))
	e.setRequestLine(request)
	e.UserAgent, e.Holds = orEmpty(agent), e.Holds|Address|Host|UserAgent|Fractions
	return ALB, e.setStatus(words[7])
}

// parseWithPort reads an address that always has a port, and no brackets even if it is IPv6.
func parseWithPort(s string) netip.Addr {
	return parseAddress(strings.Trim(s[:max(strings.LastIndexByte(s, ':'), 0)], "[]"))
}
