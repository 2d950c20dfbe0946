package challenge

import (
	"encoding/hex"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/ccguard/ccguard/internal/requests/request"
)

const (
	host = "example.com"
	easy = 8
)

var (
	start  = time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)
	signer = NewSigner([]byte("secret"))
)

func (p *pass) cookie() string { return CookieName + "=" + hex.EncodeToString(p[:]) }

func earn(s *Signer, host string, difficulty int) *pass {
	p := s.issue(host, start.Add(time.Hour), difficulty)
	p.solve()
	return &p
}

func bearing(host, cookies string) *request.Request {
	return &request.Request{Host: host, Headers: http.Header{"Cookie": {cookies}}}
}

func TestPass(t *testing.T) {
	good := earn(signer, host, easy)
	// edited returns a pass whose work is done, so that only its signature can fail it.
	edited := func(edit func(*pass)) string {
		p := *good
		edit(&p)
		p.solve()
		return p.cookie()
	}
	wrongNonce := *good
	for wrongNonce.solved() {
		wrongNonce[passSize-1]++
	}
	long := strings.Repeat("a", 1000)
	junk := CookieName + "=junk; "

	for _, c := range []struct {
		name, host, cookies string
		after               time.Duration
		want                bool
	}{
		{"solved", host, good.cookie(), 0, true},
		{"among other cookies", host, "a=1; " + good.cookie() + "; b=2", 0, true},
		{"after a stale one", host, junk + good.cookie(), 0, true},
		{"host in capitals, with a port", "EXAMPLE.com:8443", good.cookie(), 0, true},
		{"harder than asked", host, earn(signer, host, easy+1).cookie(), 0, true},
		{"from another node", host, earn(NewSigner([]byte("secret")), host, easy).cookie(), 0, true},
		{"at its last moment", host, good.cookie(), time.Hour - time.Millisecond, true},
		{"long host", long + "a", earn(signer, long+"a", easy).cookie(), 0, true},

		{"no cookie", host, "", 0, false},
		{"expired", host, good.cookie(), time.Hour, false},
		{"wrong nonce", host, wrongNonce.cookie(), 0, false},
		{"easier than asked", host, earn(signer, host, easy-1).cookie(), 0, false},
		{"edited difficulty", host, edited(func(p *pass) { p[0]++ }), 0, false},
		{"edited expiry", host, edited(func(p *pass) { p[1]++ }), 0, false},
		{"edited salt", host, edited(func(p *pass) { p[signatureAt-1]++ }), 0, false},
		{"edited signature", host, edited(func(p *pass) { p[nonceAt-1]++ }), 0, false},
		{"another host's", "www." + host, good.cookie(), 0, false},
		{"another long host's", long + "b", earn(signer, long+"a", easy).cookie(), 0, false},
		{"another secret's", host, earn(NewSigner([]byte("other")), host, easy).cookie(), 0, false},
		{"cut short", host, good.cookie()[:60], 0, false},
		{"too long", host, good.cookie() + "00", 0, false},
		{"not hexadecimal", host, CookieName + "=" + strings.Repeat("z", 2*passSize), 0, false},
		{"behind too many others", host, strings.Repeat(junk, maxPasses) + good.cookie(), 0, false},
	} {
		if _, got := signer.Pass(bearing(c.host, c.cookies), start.Add(c.after), easy); got != c.want {
			t.Errorf("%s: pass = %v, want %v", c.name, got, c.want)
		}
	}
}

func TestIDNamesTheChallengeAndNotItsSolution(t *testing.T) {
	id := func(cookie string) [16]byte {
		t.Helper()
		id, ok := signer.Pass(bearing(host, cookie), start, easy)
		if !ok {
			t.Fatalf("%s is no pass", cookie)
		}
		return id
	}
	first := earn(signer, host, easy)
	again := *first
	again.solve()
	if again == *first || id(again.cookie()) != id(first.cookie()) {
		t.Error("a second solution of one challenge has an id of its own")
	}
	if id(CookieName+"="+strings.ToUpper(hex.EncodeToString(first[:]))) != id(first.cookie()) {
		t.Error("another spelling of a pass has an id of its own")
	}
	if id(earn(signer, host, easy).cookie()) == id(first.cookie()) {
		t.Error("two challenges of the same moment share an id")
	}
}

func FuzzPass(f *testing.F) {
	f.Add(earn(signer, host, easy).cookie())
	f.Add(CookieName + `=";,` + CookieName + "=\xff")
	other := NewSigner([]byte("never issued a challenge"))
	f.Fuzz(func(t *testing.T, cookies string) {
		if _, ok := other.Pass(bearing(host, cookies), start, 0); ok {
			t.Errorf("%q is a pass", cookies)
		}
	})
}

func BenchmarkPass(b *testing.B) {
	r := bearing(host, earn(signer, host, easy).cookie())
	for b.Loop() {
		if _, ok := signer.Pass(r, start, easy); !ok {
			b.Fatal("no pass")
		}
	}
}
