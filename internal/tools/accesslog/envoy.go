package accesslog

import (
	"cmp"
	"net/netip"
	"strings"
	"time"
)

// parseEnvoy reads Envoy's default line,
//
//	[time] "request" status flags received sent duration upstream-time "forwarded for" "agent" "id" "host" "upstream"
//
// to which our example config appends peer=address, and Istio's, which has
// `details termination "failure"` after the flags and the peer fourth after the
// last quote. Envoy escapes nothing in these, so the fields that a client fills
// are found by counting from both ends.
func parseEnvoy(stamp, rest string, e *Entry) (Format, error) {
	if err := e.setStartTime(stamp); err != nil {
		return "", err
	}
	words := strings.SplitN(rest, " ", 4)
	if len(words) < 4 || !strings.HasSuffix(words[2], `"`) {
		return "", errCut
	}
	if words[0] == "-" && words[2] == `-"` {
		return "", errOther
	}
	e.Method = orEmpty(words[0])
	e.setTarget(orEmpty(words[1]))

	format := EnvoyText
	bare, rest, _ := strings.Cut(words[3], ` "`)
	numbers := strings.Fields(bare)
	if len(numbers) == 4 {
		format = IstioText
		_, rest, _ = strings.Cut(rest, `" `)
		bare, rest, _ = strings.Cut(rest, ` "`)
		numbers = append(numbers[:2], strings.Fields(bare)...)
	}
	end := strings.LastIndexByte(rest, '"')
	quoted := strings.Split(rest[:max(end, 0)], `" "`)
	n := len(quoted)
	if len(numbers) < 6 || n < 5 {
		return "", errCut
	}
	e.setLatency(numbers[len(numbers)-2], time.Millisecond)
	e.ForwardedFor = orEmpty(quoted[0])
	e.UserAgent = orEmpty(strings.Join(quoted[1:n-3], `" "`))
	e.Host = orEmpty(quoted[n-2])
	_, peer, _ := strings.Cut(rest[end+1:], " peer=")
	peer, _, _ = strings.Cut(peer, " ")
	if tail := strings.Fields(rest[end+1:]); format == IstioText && len(tail) >= 4 {
		peer = tail[3]
	}
	e.setDownstream(peer)
	return format, e.setStatus(numbers[0])
}

// gatewayLine is a line of Envoy Gateway's JSON log. The second spellings are Istio's.
type gatewayLine struct {
	StartTime         string `json:"start_time"`
	Method            string `json:"method"`
	Protocol          string `json:"protocol"`
	OriginPath        string `json:"x-envoy-origin-path"`
	Path              string `json:"path"`
	ResponseCode      scalar `json:"response_code"`
	ForwardedFor      string `json:"x-forwarded-for"`
	IstioForwardedFor string `json:"x_forwarded_for"`
	UserAgent         string `json:"user-agent"`
	IstioUserAgent    string `json:"user_agent"`
	Authority         string `json:":authority"`
	IstioAuthority    string `json:"authority"`
	Downstream        string `json:"downstream_remote_address"`
}

func (l *gatewayLine) fill(e *Entry, duration scalar) error {
	if err := e.setStartTime(l.StartTime); err != nil {
		return err
	}
	if e.Method = orEmpty(l.Method); e.Method == "" && orEmpty(l.Protocol) == "" {
		return errOther
	}
	e.Host = orEmpty(cmp.Or(l.Authority, l.IstioAuthority))
	e.setTarget(orEmpty(cmp.Or(l.OriginPath, l.Path)))
	e.UserAgent = orEmpty(cmp.Or(l.UserAgent, l.IstioUserAgent))
	e.ForwardedFor = orEmpty(cmp.Or(l.ForwardedFor, l.IstioForwardedFor))
	e.setLatency(string(duration), time.Millisecond)
	e.setDownstream(l.Downstream)
	return e.setStatus(string(l.ResponseCode))
}

func (e *Entry) setStartTime(stamp string) error {
	t, err := time.Parse(time.RFC3339, stamp)
	if err != nil {
		return errTime
	}
	e.Time = t.UTC()
	e.Holds |= Host | UserAgent | ForwardedFor | Fractions
	return nil
}

// setDownstream sets the peer. Where the log has none, it is the last forwarded
// address, which Envoy appends itself under use_remote_address.
func (e *Entry) setDownstream(peer string) {
	if e.Peer = parseAddress(peer); !e.Peer.IsValid() {
		e.Peer = lastHop(e.ForwardedFor)
	}
	if e.Peer.IsValid() {
		e.Holds |= Address
	}
}

func lastHop(forwardedFor string) netip.Addr {
	return parseAddress(strings.TrimSpace(forwardedFor[strings.LastIndexByte(forwardedFor, ',')+1:]))
}
