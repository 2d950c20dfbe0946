package challenge

import (
	"crypto/hmac"
	"encoding/binary"
	"encoding/hex"
	"time"

	"github.com/ccguard/ccguard/internal/requests/request"
)

// TicketName is the name of the cookie that holds a Ticket.
const TicketName = "ccguard_ticket"

const (
	// A ticket lapses ticketLife after it was due. The cookie outlasts that.
	ticketLife       = 30 * time.Minute
	ticketAttributes = "; Path=/; Max-Age=3600; HttpOnly; SameSite=Lax"
	// ticketMark is no pass's difficulty, so neither's signature serves the other.
	ticketMark = 0xff
)

// A Ticket is a browser's place in the waiting room. It is a cookie of 32 bytes in hexadecimal:
//
//	| 0xff | since 7 | due 8 | signature 16 |
//
// The signature also covers the holder, which stands for its address and the policy.
type Ticket struct {
	// Since is when the browser was first refused, and Due when it is to come back, in Unix milliseconds.
	Since, Due int64
	Holder     uint64
}

func (s Signer) seal(t Ticket) (sealed [nonceAt]byte) {
	var p pass
	binary.BigEndian.PutUint64(p[:], uint64(t.Since))
	binary.BigEndian.PutUint64(p[saltAt:], uint64(t.Due))
	p[0] = ticketMark
	var holder [8]byte
	binary.BigEndian.PutUint64(holder[:], t.Holder)
	signature := s.sign(&p, string(holder[:]))
	copy(p[signatureAt:], signature[:])
	return [nonceAt]byte(p[:])
}

// TicketCookie returns the value of the Set-Cookie header that hands over t.
func (s Signer) TicketCookie(t Ticket) string {
	sealed := s.seal(t)
	var digits [2 * len(sealed)]byte
	hex.Encode(digits[:], sealed[:])
	return TicketName + "=" + string(digits[:]) + ticketAttributes
}

// Ticket returns r's ticket, if it has one that is the holder's and has not lapsed. now is in Unix milliseconds.
func (s Signer) Ticket(r *request.Request, holder uint64, now int64) (Ticket, bool) {
	tried := 0
	for text := range r.Cookies(TicketName) {
		var p pass
		if decode(p[:nonceAt], text) {
			t := Ticket{Since: p.expiry(), Due: int64(binary.BigEndian.Uint64(p[saltAt:])), Holder: holder}
			if sealed := s.seal(t); hmac.Equal(sealed[:], p[:nonceAt]) && now < t.Due+ticketLife.Milliseconds() {
				return t, true
			}
		}
		if tried++; tried == maxPasses {
			break
		}
	}
	return Ticket{}, false
}
