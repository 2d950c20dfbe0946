// Package challenge issues proof-of-work challenges and checks the passes that
// browsers make from them. It also has the tickets and the page of the waiting room.
// It keeps nothing per challenge or ticket.
//
// A pass is a cookie of 40 bytes in hexadecimal. The server writes the first 32,
// which are the challenge, and the browser finds the last 8:
//
//	| difficulty 1 | expiry 7 | salt 8 | signature 16 | nonce 8 |
//
// The expiry is in Unix milliseconds. The signature is HMAC-SHA256, cut short,
// of the 16 bytes before it and the host name or domain. The SHA-256 of all 40
// bytes must start with `difficulty` zero bits.
package challenge

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"hash"
	"math/bits"
	"math/rand/v2"
	"strings"
	"sync"
	"time"

	"github.com/ccguard/ccguard/internal/requests/request"
)

// CookieName is the name of the cookie that holds a pass.
const CookieName = "ccguard_pass"

// spareCookieName serves a page over plain HTTP, which cannot replace the Secure
// cookie that the same host has set over HTTPS.
const spareCookieName = CookieName + "_http"

// The offsets of the layout in the package comment.
const (
	saltAt      = 8
	signatureAt = 16
	nonceAt     = 32
	passSize    = 40

	expiryBits = 56
)

// maxPasses bounds the hashing that one request can cause. A browser sends
// several cookies of one name only if a parent domain or a path set another.
const maxPasses = 4

type pass [passSize]byte

func (p *pass) difficulty() int { return int(p[0]) }

func (p *pass) expiry() int64 {
	return int64(binary.BigEndian.Uint64(p[:]) & (1<<expiryBits - 1))
}

func (p *pass) solved() bool {
	sum := sha256.Sum256(p[:])
	return bits.LeadingZeros32(binary.BigEndian.Uint32(sum[:])) >= p.difficulty()
}

func (p *pass) parse(text string) bool { return decode(p[:], text) }

// decode fills dst, which is no longer than a pass, from hexadecimal.
func decode(dst []byte, text string) bool {
	var digits [2 * passSize]byte
	if len(text) != 2*len(dst) {
		return false
	}
	_, err := hex.Decode(dst, digits[:copy(digits[:], text)])
	return err == nil
}

// Signer issues challenges and checks passes. Signers with the same secret
// accept each other's passes. It is safe for concurrent use.
type Signer struct {
	macs   *sync.Pool
	domain string
}

// ForDomain returns a Signer whose passes serve all the hosts of a domain, given
// in lower case. Other hosts get passes of their own, as all do if it is empty.
func (s Signer) ForDomain(domain string) Signer { return Signer{s.macs, domain} }

func (s Signer) covers(host string) bool {
	sub, ok := strings.CutSuffix(host, s.domain)
	return ok && s.domain != "" && (sub == "" || strings.HasSuffix(sub, "."))
}

// mac is a keyed hash with a buffer of its own, since whatever is handed to a
// hash.Hash must be on the heap.
type mac struct {
	hash hash.Hash
	buf  [256]byte
}

// NewSigner returns a Signer that signs with secret.
func NewSigner(secret []byte) *Signer {
	key := sha256.Sum256(append([]byte("ccguard pass 1\x00"), secret...))
	return &Signer{macs: &sync.Pool{New: func() any {
		return &mac{hash: hmac.New(sha256.New, key[:])}
	}}}
}

// Pass reports whether r bears a pass for its host or domain that has not expired
// and is at least as hard as difficulty. The id is that of the challenge, so
// all solutions of one challenge have the same id.
func (s Signer) Pass(r *request.Request, now time.Time, difficulty int) (id [16]byte, ok bool) {
	tried := 0
	for _, name := range [...]string{CookieName, spareCookieName} {
		for text := range r.Cookies(name) {
			var p pass
			if p.parse(text) && p.difficulty() >= difficulty && now.UnixMilli() < p.expiry() && p.solved() {
				if host := r.Hostname(); s.covers(host) && s.signed(&p, s.domain) || s.signed(&p, host) {
					return [16]byte(p[signatureAt:nonceAt]), true
				}
			}
			if tried++; tried == maxPasses {
				return id, false
			}
		}
	}
	return id, false
}

func (s Signer) signed(p *pass, host string) bool {
	signature := s.sign(p, host)
	return hmac.Equal(signature[:], p[signatureAt:nonceAt])
}

// issue returns a pass that lacks only its nonce. The salt makes it unique,
// which is all that it is for: it need not be secret.
func (s Signer) issue(host string, expiry time.Time, difficulty int) (p pass) {
	binary.BigEndian.PutUint64(p[:], uint64(expiry.UnixMilli()))
	p[0] = byte(difficulty)
	binary.BigEndian.PutUint64(p[saltAt:], rand.Uint64())
	signature := s.sign(&p, host)
	copy(p[signatureAt:], signature[:])
	return p
}

func (s Signer) sign(p *pass, host string) [16]byte {
	m := s.macs.Get().(*mac)
	defer s.macs.Put(m)
	m.hash.Reset()
	m.hash.Write(append(m.buf[:0], p[:signatureAt]...))
	for host != "" {
		n := copy(m.buf[:], host)
		m.hash.Write(m.buf[:n])
		host = host[n:]
	}
	return [16]byte(m.hash.Sum(m.buf[:0]))
}
