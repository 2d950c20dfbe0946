package request

import "testing"

func TestEveryKindOfPartSaysWhatItTells(t *testing.T) {
	type traits struct{ identifies, chosen bool }
	all := map[string]traits{
		"client_ip": {true, false}, "global": {}, "host": {}, "path": {}, "method": {}, "fingerprint": {false, true},
		"country": {}, "asn": {}, "ja4": {false, true},
		"header:x": {true, true}, "cookie:X": {true, true}, "query:X": {true, true}, "{user}": {true, true},
	}
	if len(all) != len(kinds) {
		t.Errorf("there are %d kinds, and this test knows %d", len(kinds), len(all))
	}
	for text, want := range all {
		p, err := ParsePart(text)
		if got := (traits{p.IdentifiesClient(), p.ChosenByClient()}); err != nil || got != want || p.String() != text {
			t.Errorf("%s is %s, %+v (%v)", text, p, got, err)
		}
	}
}
