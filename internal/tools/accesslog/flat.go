package accesslog

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"
)

// role is what a member of a flat JSON line says of the request.
type role uint8

const (
	arrivedRole role = iota
	endedRole
	peerRole
	methodRole
	targetRole
	requestLineRole
	pathRole
	queryRole
	statusRole
	hostRole
	agentRole
	refererRole
	forwardedRole
	secondsRole
	nanosecondsRole
	roles
)

// roleNames has nginx's variables, what people commonly rename them to, and
// Traefik's members. Of two that a line has, the earlier is used.
var roleNames = [roles]string{
	arrivedRole: "StartUTC StartLocal",
	endedRole:   "msec time_iso8601 time_local @timestamp timestamp time ts",
	peerRole: "remote_addr ClientAddr remote_address remote_ip client_ip ClientHost client ip " +
		"realip_remote_addr proxy_protocol_addr http_cf_connecting_ip http_x_real_ip proxy_add_x_forwarded_for http_x_forwarded_for",
	methodRole:      "request_method http_method method",
	targetRole:      "request_uri RequestPath url",
	requestLineRole: "request",
	pathRole:        "uri path",
	queryRole:       "args query_string request_query query",
	statusRole:      "DownstreamStatus status status_code response_status",
	hostRole:        "http_host RequestHost vhost host server_name",
	agentRole:       "http_user_agent request_User-Agent user_agent agent",
	refererRole:     "http_referer http_referrer request_Referer referer referrer",
	forwardedRole:   "http_x_forwarded_for request_X-Forwarded-For x_forwarded_for forwarded_for xff ClientHost",
	secondsRole:     "request_time",
	nanosecondsRole: "Duration",
}

type meaning struct {
	role role
	rank int // from 1
}

// meanings is roleNames by plainName.
var meanings = func() map[string][]meaning {
	m := map[string][]meaning{}
	for r, names := range roleNames {
		for i, name := range strings.Fields(names) {
			name = string(plainName(nil, name))
			m[name] = append(m[name], meaning{role(r), i + 1})
		}
	}
	return m
}()

// plainName appends a name without its case, dashes and underscores, so that remoteAddr is remote_addr.
func plainName(dst []byte, name string) []byte {
	for _, c := range []byte(name) {
		if c != '_' && c != '-' {
			dst = append(dst, c|0x20)
		}
	}
	return dst
}

// flatLine is a line with one named value for each fact: the JSON of nginx or Traefik, or a Layout's.
type flatLine struct {
	text [roles]string
	rank [roles]int // 0 if no member has the role
}

func flatLineOf(members map[string]json.RawMessage) *flatLine {
	l := new(flatLine)
	var room [32]byte
	for name, raw := range members {
		var value scalar
		if all := meanings[string(plainName(room[:0], name))]; all != nil && raw[0] != '{' && raw[0] != '[' && value.UnmarshalJSON(raw) == nil {
			l.set(all, string(value))
		}
	}
	return l
}

func (l *flatLine) set(all []meaning, value string) {
	for _, m := range all {
		if !l.has(m.role) || m.rank < l.rank[m.role] {
			l.text[m.role], l.rank[m.role] = value, m.rank
		}
	}
}

func (l *flatLine) has(r role) bool { return l.rank[r] > 0 }

// describesRequest goes by more than "path" and "status", which collectors have too.
func (l *flatLine) describesRequest() bool {
	return l.has(methodRole) || l.has(targetRole) || l.has(requestLineRole) || l.has(refererRole) || l.has(peerRole) && l.has(agentRole)
}

// lacks names a missing member without which every request would look alike, or returns "".
func (l *flatLine) lacks() string {
	for _, need := range [...]struct {
		met  bool
		what string
	}{
		{l.has(peerRole), "remote_addr"},
		{l.has(arrivedRole) || l.has(endedRole), "time_iso8601"},
		{l.has(requestLineRole) || l.has(methodRole) && (l.has(targetRole) || l.has(pathRole)), "request"},
		{l.has(statusRole), "status"},
	} {
		if !need.met {
			return need.what
		}
	}
	return ""
}

func (l *flatLine) fill(e *Entry) (Format, error) {
	if lacking := l.lacks(); lacking != "" {
		return "", fmt.Errorf("%w %q or one like it", errMember, lacking)
	}
	format, stamp := FlatJSON, l.text[endedRole]
	if e.setLatency(l.text[secondsRole], time.Second); l.has(arrivedRole) {
		format, stamp = TraefikJSON, l.text[arrivedRole]
		e.setLatency(l.text[nanosecondsRole], time.Nanosecond) // others use that name with any unit
	}
	if e.Time = anyTime(stamp); strings.Contains(stamp, ".") || e.Time.Nanosecond() != 0 {
		e.Holds |= Fractions
	}
	if !l.has(arrivedRole) {
		e.Time = e.Time.Add(-max(e.Latency, 0))
	}

	peer := l.text[peerRole]
	if e.Peer = lastHop(peer); e.Peer.IsValid() || peer == "unix:" {
		e.Holds |= Address
	}
	e.Host, e.UserAgent, e.Referer = l.text[hostRole], l.text[agentRole], l.text[refererRole]
	if forwarded := l.text[forwardedRole]; parseAddress(forwarded) != e.Peer || strings.Contains(forwarded, ",") {
		e.ForwardedFor = forwarded
	}
	for r, field := range [...]Fields{hostRole: Host, agentRole: UserAgent, refererRole: Referer, forwardedRole: ForwardedFor} {
		if l.has(role(r)) {
			e.Holds |= field
		}
	}
	l.setRequest(e)
	return format, e.setStatus(l.text[statusRole])
}

func (l *flatLine) setRequest(e *Entry) {
	target := l.text[targetRole]
	// nginx's $uri is after rewrites, so the request line goes before it.
	if line := l.text[requestLineRole]; target == "" && strings.HasPrefix(line, "/") {
		target = line
	} else if l.has(requestLineRole) && (target == "" || !l.has(methodRole)) {
		e.setRequestLine(line)
		return
	}
	if target == "" {
		if target = l.text[pathRole]; l.text[queryRole] != "" && !strings.Contains(target, "?") {
			target += "?" + l.text[queryRole]
		}
	}
	e.Method = l.text[methodRole]
	e.setTarget(target)
}
