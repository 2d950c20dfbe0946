package statefile

import (
	"net/netip"
	"testing"
	"time"

	"github.com/ccguard/ccguard/internal/defences/ban"
	"github.com/ccguard/ccguard/internal/requests/key"
)

// The record was written by release a8ccd8c, which must be able to read what this one writes.
func TestRecordsAreThoseOfTheRelease(t *testing.T) {
	client, until := netip.MustParseAddr("2001:db8::1"), time.Unix(1_900_000_000, 5e8)
	b := ban.Ban{Policy: "shop", Key: key.Network(client, 32, 64), Client: client, Rule: "login", Until: until, Level: 2, Forget: until.Add(time.Hour)}
	value, err := encode(b)
	const want = "shop 2001:db8::/64=h)\x8cK{\"policy\":\"shop\",\"key\":\"2001:db8::/64\",\"client\":\"2001:db8::1\",\"rule\":\"login\",\"until\":\"2030-03-17T17:46:40.5Z\",\"level\":2,\"forget\":\"2030-03-17T18:46:40.5Z\"}"
	if got := recordName(b) + "=" + string(value); err != nil || got != want {
		t.Errorf("got %q (%v)", got, err)
	}
}
