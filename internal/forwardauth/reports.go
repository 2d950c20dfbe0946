package forwardauth

import (
	"cmp"
	"crypto/subtle"
	"encoding/hex"
	"errors"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/ccguard/ccguard/core"
	"github.com/ccguard/ccguard/internal/requests/respond"
)

// longestDatagram is all that UDP can carry.
const longestDatagram = 64 << 10

var (
	errReport    = errors.New("it is not in the log_format ccguard")
	errSignature = errors.New("its receipt is forged, or from a node with another secret")
)

// receipt returns "<signature> <policy> <receipt>", or "" if no report is wanted.
// It is signed since a datagram's sender can claim any address, even past a firewall.
func (s *Server) receipt(t *core.Ticket) string {
	if !t.WantsReport() {
		return ""
	}
	var room [256]byte
	text := string(t.AppendReceipt(append(append(room[:0], t.Policy()...), ' ')))
	return s.sign(text) + " " + text
}

func (s *Server) sign(text string) string {
	signature := s.selector.Engine().Signer().Sign(text)
	return hex.EncodeToString(signature[:])
}

// ServeReports takes in nginx's access log until the socket is closed.
func (s *Server) ServeReports(socket net.PacketConn) error {
	datagram := make([]byte, longestDatagram)
	for {
		n, _, err := socket.ReadFrom(datagram)
		if err != nil {
			return err
		}
		if err := s.report(string(datagram[:n])); err != nil {
			s.log.Warn("ignoring a report of a response", zap.Error(err))
		}
	}
}

// report reads "<syslog header> ccguard: <status>|<header time>|<response time>|<signed receipt>".
func (s *Server) report(line string) error {
	_, line, _ = strings.Cut(line, "ccguard: ")
	fields := strings.SplitN(line, "|", 4)
	if len(fields) < 4 {
		return errReport
	}
	signature, text, _ := strings.Cut(fields[3], " ")
	policy, receipt, _ := strings.Cut(text, " ")
	if subtle.ConstantTimeCompare([]byte(signature), []byte(s.sign(text))) == 0 {
		// After a start with a new secret, only these show at once that nginx reports.
		// If they are forged, `protect` finds that out within seconds.
		if p := s.selector.Lookup(policy); p != nil && p.Origin() != nil {
			p.Origin().ReportForeign()
		}
		return errSignature
	}
	response, err := parseResponse(fields[0], fields[1], fields[2])
	if err != nil {
		return err
	}
	return s.guard.Report(policy, receipt, response)
}

func parseResponse(status, headerTimes, responseTimes string) (r core.Response, err error) {
	if r.Status, err = strconv.Atoi(status); err != nil {
		return r, errReport
	}
	if r.Status < http.StatusContinue { // nginx sent nothing
		r.Status = respond.StatusClientGone
	}
	// With no header from an upstream, the origin had the request for the whole
	// time. With no upstream, nginx itself answered, or the body never came.
	seconds := cmp.Or(lastTime(headerTimes), lastTime(responseTimes))
	if seconds != "" {
		if r.Latency, err = time.ParseDuration(seconds + "s"); err != nil {
			return r, errReport
		}
	} else if r.Status == http.StatusRequestTimeout || r.Status == respond.StatusClientGone {
		r.Latency = -1
	}
	return r, nil
}

// lastTime returns the last time, if any, in a list such as "0.004, - : 0.120",
// which has an entry for each upstream that was tried.
func lastTime(list string) string {
	list = strings.TrimRight(list, "-,: ")
	return list[strings.LastIndexByte(list, ' ')+1:]
}
