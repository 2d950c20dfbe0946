package key

import (
	"testing"
)

func FuzzParseReadsWhatStringWrites(f *testing.F) {
	for _, seed := range []string{"global", "192.0.2.7/24", "::ffff:192.0.2.1", "fe80::1%eth0", "2001:db8::/64", "key:000102030405060708090a0b0c0d0e0f"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		k, err := Parse(text)
		if err != nil {
			return
		}
		if again, err := Parse(k.String()); err != nil || again != k || Unpack(k.Pack()) != k {
			t.Errorf("%q is %v, and then %v (%v)", text, k, again, err)
		}
	})
}
