package challenge

import (
	"net/http"
	"strings"
	"testing"

	"github.com/ccguard/ccguard/internal/requests/request"
)

func TestATicketServesOnlyItsHolderAndOnlyUnchanged(t *testing.T) {
	issued := Ticket{Since: 1_800_000_000_000, Due: 1_800_000_005_000, Holder: 7}
	cookie, _, _ := strings.Cut(NewSigner([]byte("secret")).TicketCookie(issued), ";")
	accepts := func(secret, cookie string, holder uint64, now int64) bool {
		got, ok := NewSigner([]byte(secret)).Ticket(&request.Request{Headers: http.Header{"Cookie": {cookie}}}, holder, now)
		if ok && got != issued {
			t.Errorf("read %+v", got)
		}
		return ok
	}
	if !accepts("secret", TicketName+"=junk; "+cookie, 7, issued.Due) {
		t.Error("another node refuses it")
	}
	if accepts("other", cookie, 7, issued.Due) || accepts("secret", cookie, 8, issued.Due) || accepts("secret", cookie, 7, issued.Due+ticketLife.Milliseconds()) {
		t.Error("it serves another site, another holder, or for ever")
	}
	for i := len(TicketName + "="); i < len(cookie); i++ {
		digit := "0"
		if cookie[i] == '0' {
			digit = "1"
		}
		if accepts("secret", cookie[:i]+digit+cookie[i+1:], 7, issued.Due) {
			t.Errorf("byte %d may be changed", i)
		}
	}
}
