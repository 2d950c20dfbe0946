package config

import (
	"encoding"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"
)

type textValue[T any] interface {
	*T
	encoding.TextUnmarshaler
	fmt.Stringer
}

// reads checks each text's value, its canonical spelling, and that the spelling means the same.
func reads[T comparable, P textValue[T]](t *testing.T, text string, want T, spelling string) {
	t.Helper()
	for _, s := range []string{text, spelling} {
		var got T
		if err := P(&got).UnmarshalText([]byte(s)); err != nil || got != want || P(&got).String() != spelling {
			t.Errorf("%q = %v, %v; want %s", s, got, err, spelling)
		}
	}
}

func refuses[T any, P textValue[T]](t *testing.T, texts ...string) {
	t.Helper()
	for _, s := range texts {
		var got T
		if err := P(&got).UnmarshalText([]byte(s)); err == nil || !strings.Contains(err.Error(), "write") {
			t.Errorf("%q = %v, %v; want an error with a remedy", s, got, err)
		}
	}
}

func TestRates(t *testing.T) {
	reads(t, "10/s", Rate{Count: 10, Window: time.Second}, "10/s")
	reads(t, "100/m", Rate{Count: 100, Window: time.Minute}, "100/1m")
	reads(t, "20/500ms", Rate{Count: 20, Window: 500 * time.Millisecond}, "20/500ms")
	reads(t, "5000/d", Rate{Count: 5000, Window: day}, "5000/1d")
	reads(t, "3/1m30s", Rate{Count: 3, Window: 90 * time.Second}, "3/90s")
	reads(t, "9/month", Rate{Count: 9, Window: Month, Calendar: true}, "9/month")
	reads(t, "10", Rate{Count: 10}, "10")
	refuses[Rate](t, "", "0", "0/day", "9/week", "10/", "/s", "0/s", "-1/s", "1.5/s", "1,000/s", "10r/s", "10/0s", "10/-1s", "10/60", "10/min", "10/s/s", "99999999999999999999/s")
}

func TestDurations(t *testing.T) {
	reads(t, "1d12h", Duration(36*time.Hour), "36h")
	reads(t, "1.5d", Duration(36*time.Hour), "36h")
	reads(t, "48h", Duration(2*day), "2d")
	reads(t, "1500us", Duration(1500*time.Microsecond), "1.5ms")
	refuses[Duration](t, "", "0", "0s", "10", "-1m", "d", "1w", "1,5s", "9999999999d")
}

func TestSizes(t *testing.T) {
	reads(t, "64mib", Size(64<<20), "64MiB")
	reads(t, "64MB", Size(64e6), "64MB")
	reads(t, "1.5GiB", Size(1536<<20), "1536MiB")
	reads(t, "1025", Size(1025), "1025B")
	refuses[Size](t, "", "0", "-1MiB", "MiB", "1,5GiB", "12EiB", "lots")
}

func TestPrefixesTakeAddressesAndComeOutMasked(t *testing.T) {
	var got Prefixes
	err := json.Unmarshal([]byte(`["192.0.2.1", "10.1.2.3/8", "::ffff:198.51.100.0/120", "::ffff:192.0.2.9", "2001:DB8::1/32", "fe80::1%eth0"]`), &got)
	if want := "192.0.2.1 10.0.0.0/8 198.51.100.0/24 192.0.2.9 2001:db8::/32 fe80::1"; err != nil || got.String() != want {
		t.Errorf("got %v, %v; want %s", got, err, want)
	}
	for _, bad := range []string{"", "10.0.0.0/33", "10.0.0", "example.com", "10.0.0.1,"} {
		if _, err := ParsePrefixes(bad); err == nil {
			t.Errorf("%q was accepted", bad)
		}
	}
}

func TestStatuses(t *testing.T) {
	for text, want := range map[string][2]int{"404": {404, 404}, "4xx": {400, 499}, "": {}, "99": {}, "600": {}, "40x": {}, "6xx": {}, "+40": {}, "xx": {}} {
		if from, to, err := ParseStatus(text); [2]int{from, to} != want || (err == nil) != (want[0] > 0) {
			t.Errorf("%q = %d..%d, %v; want %v", text, from, to, err, want)
		}
	}
}

func TestSecretsAreRevealedOnlyOnRequest(t *testing.T) {
	t.Setenv("CCGUARD_TEST_PASSWORD", "hunter2")
	if got, err := Secret("redis://:{env.CCGUARD_TEST_PASSWORD}@db").Reveal(); got != "redis://:hunter2@db" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
	if got, err := Secret("hunter2{env.CCGUARD_TEST_UNSET}").Reveal(); got != "" || err == nil || !strings.Contains(err.Error(), "CCGUARD_TEST_UNSET") {
		t.Errorf("an unset variable gave %q, %v", got, err)
	}
	c := Config{Secret: "hunter2"}
	if shown := fmt.Sprintf("%v %+v %#v %s %q", c, c, c, c.Secret, c.Secret); strings.Contains(shown, "hunter2") {
		t.Errorf("the secret shows in %s", shown)
	}
}

// Only JSON can put one algorithm's form of rate on another.
func TestARateMustHaveTheFormOfItsAlgorithm(t *testing.T) {
	forms := map[Algorithm]string{SlidingWindow: "5/1h", Quota: "5/hour", Concurrency: "5"}
	for algorithm := range forms {
		for owner, text := range forms {
			r := Rule{Algorithm: algorithm}
			if err := r.Rate.UnmarshalText([]byte(text)); err != nil {
				t.Fatal(err)
			}
			if err := r.validate(false); (err == nil) != (owner == algorithm) || err != nil && !strings.Contains(err.Error(), text) {
				t.Errorf("%s %s: %v", algorithm, text, err)
			}
		}
	}
}
