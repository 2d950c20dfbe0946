package key

import (
	"net/netip"
	"testing"
)

func TestAnAddressCountsAsTheIPv4AddressInsideIt(t *testing.T) {
	for address, want := range map[string]string{
		"64:ff9b::c000:201":                    "192.0.2.1",
		"2001:0:4136:e378:8000:63bf:3fff:fdd2": "192.0.2.45",
		"2002:c000:201:7::1":                   "192.0.2.1",
		"64:ff9b::1:c000:201":                  "64:ff9b::/64",
		"2001:db8::c000:201":                   "2001:db8::/64",
		"64:ff9b::7f00:1":                      "64:ff9b::/64",
		"2002:a00:1::1":                        "2002:a00:1::/64",
	} {
		if got := Network(netip.MustParseAddr(address), 32, 64).String(); got != want {
			t.Errorf("%s counts as %s, want %s", address, got, want)
		}
	}
	if got := Network(netip.MustParseAddr("2002:c000:201::1"), 24, 48).String(); got != "192.0.2.0/24" {
		t.Errorf("a 6to4 address is in the network %s", got)
	}
}

// Stored bans are found and removed by their text.
func TestAKeyIsReadAsWrittenAndUnwrappedApart(t *testing.T) {
	for text, unwrapped := range map[string]string{
		"64:ff9b::c000:201":                    "192.0.2.1",
		"2002:c000:201:7::/64":                 "192.0.2.1",
		"2002:c000::/32":                       "2002:c000::/32",
		"64:ff9b::/64":                         "64:ff9b::/64",
		"2001:0:4136:e378::/64":                "2001:0:4136:e378::/64",
		"key:2002c000020100000000000000000000": "key:2002c000020100000000000000000000",
	} {
		if k, err := Parse(text); err != nil || k.String() != text || k.Unwrapped().String() != unwrapped {
			t.Errorf("%s is read as %s and unwrapped to %s (%v)", text, k, k.Unwrapped(), err)
		}
	}
}
