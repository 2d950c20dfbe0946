package lists

import (
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func write(t *testing.T, path, text string) string {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func listFile(t *testing.T, text string) string {
	t.Helper()
	return write(t, filepath.Join(t.TempDir(), "list"), text)
}

// Each form lists 192.0.2.0/24, 198.51.100.7 and 2001:db8::/32.
var publishedForms = map[string]string{
	"Cloudflare": "192.0.2.0/24\n198.51.100.7/32\n2001:db8::/32",
	"FireHOL":    "#\n# firehol_level1\n#\n192.0.2.0/24\n198.51.100.7\n\n2001:db8::/32 # documentation\n",
	"Spamhaus":   "; Spamhaus DROP List\n; Expires: Fri, 25 Dec\n192.0.2.0/24 ; SBL1 \n198.51.100.7/32 ; SBL2\n2001:db8::/32;SBL3\n",
	"Spamhaus JSON": `{"cidr":"192.0.2.0/24","sblid":"SBL1","rir":"cidr"}
{"cidr":"198.51.100.7/32","sblid":"SBL2"}
{"cidr":"2001:db8::/32","sblid":"SBL3"}
{"type":"metadata","timestamp":1766692800,"records":3}
`,
	"Googlebot": `{"creationTime":"2026-01-01T00:00:00","prefixes":[{"ipv6Prefix":"2001:db8::/32"},{"ipv4Prefix":"192.0.2.0/24"},{"ipv4Prefix":"198.51.100.7/32"}]}`,
	"AWS": `{
  "syncToken": "1766692800",
  "prefixes": [
    {"ip_prefix": "192.0.2.0/24", "service": "AMAZON"},
    {"ip_prefix": "192.0.2.0/24", "service": "EC2"},
    {"ip_prefix" : "198.51.100.7/32"}
  ],
  "ipv6_prefixes": [{"ipv6_prefix": "2001:db8::/32"}]
}
`,
	"JSON array": `[{"cidr":"192.0.2.0/24"},{"cidr":"198.51.100.7"},{"cidr":"2001:db8::/32"}]`,
	"nginx":      "deny 192.0.2.0/24;\n  deny\t198.51.100.7 ; # scanner\ndeny 2001:db8::/32;\n",
	"typed":      "192.0.2.77/24\n::ffff:198.51.100.7\n2001:DB8:0::1/32\n",
}

func TestPublishedFormsReadAlikeHoweverTheyAreSaved(t *testing.T) {
	want := map[string]Listing{
		"192.0.2.0": Denied, "192.0.2.255": Denied, "::ffff:192.0.2.9": Denied, "192.0.3.0": Unlisted,
		"198.51.100.7": Denied, "198.51.100.8": Unlisted, "2001:db8:ffff::1": Denied, "2001:db9::": Unlisted,
	}
	for name, text := range publishedForms {
		for _, saved := range []string{
			text,
			"\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n"),
			"\n\n" + strings.ReplaceAll(text, "\n", " \t\n\n"),
			strings.TrimSpace(text),
		} {
			list, err := NewAddresses(nil, nil, nil, []string{listFile(t, saved)})
			if err != nil {
				t.Fatalf("%s: %v", name, err)
			}
			for addr, listing := range want {
				if got := list.Lookup(netip.MustParseAddr(addr)); got != listing {
					t.Errorf("%s saved as %q: %s is %v, want %v", name, saved, addr, got, listing)
				}
			}
		}
	}
}

func TestABadListNamesFileLineAndCause(t *testing.T) {
	for text, want := range map[string]string{
		"192.0.2.1\n\n192.0.2.256\n":                       `:3: "192.0.2.256" is not an address`,
		"192.0.2.0/33":                                     `:1: "192.0.2.0/33" is not`,
		"192.0.2.1 192.0.2.2":                              `:1: "192.0.2.1 192.0.2.2" is not`,
		"192.0.2.1;192.0.2.2":                              `:1: a second entry`,
		"deny 192.0.2.1; deny 192.0.2.2;":                  `:1: a second entry`,
		"fe80::1%eth0":                                     `:1: "fe80::1%eth0" is not`,
		"<!doctype html>\n<title>502</title>":              `:1: "<!doctype html>" is not`,
		"\x1b[2J":                                          `:1: "\x1b[2J" is not`,
		"deny 192.0.2.1;\nallow 192.0.2.2;":                `:2: "allow" in a list of "deny" lines`,
		"deny all;":                                        `:1: "all" is not`,
		"# a list\r192.0.2.1\r":                            `:1: a carriage return`,
		"; a list\r192.0.2.1\r":                            `:1: a carriage return`,
		"\n# " + strings.Repeat("x", maxLineLength):        `:2: a line may be at most 8192 bytes`,
		"{\"cidr\":\"192.0.2.0/24\"}\n{\"cidr\":\"nope\"}": `:2: "nope" is not`,
		"{\"prefixes\":[\n{\"cidr\":\"192.0.2.0/24\"}":     `:2: the JSON breaks off`,
		"{\"cidr\":\"192.0.2.0/24\"}\n{\"cidr\":\"192.0":   `:2: the JSON breaks off`,
		"{\n\"a\":1,\n\"b\" 2}":                            `:3: not valid JSON`,
		`{"cidr":["192.0.2.0/24"]}`:                        `:1: a network must be a JSON string`,
		`{"error":"rate limited"}`:                         `:1: no networks in this JSON`,
		strings.Repeat(`{"a":`, 100):                       `:1: JSON may nest at most 32 deep`,
	} {
		path := listFile(t, text)
		_, err := NewAddresses(nil, nil, nil, []string{path})
		if err == nil || !strings.HasPrefix(err.Error(), path+want) {
			t.Errorf("%.40q: got %v, want %s", text, err, want)
		}
	}
}

func TestFilesThatCannotBeListsAreRefusedUnread(t *testing.T) {
	huge := listFile(t, "")
	if err := os.Truncate(huge, maxFileSize+1); err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]string{huge: "at most 128 MiB", t.TempDir(): "regular file", huge + ".missing": "no such file"} {
		_, err := NewMembers(path)
		if err == nil || !strings.Contains(err.Error(), path) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s and %q", err, path, want)
		}
	}
}

func TestEntriesPastTheLimitAreRefused(t *testing.T) {
	almost := make([]network, maxEntries-1, maxEntries)
	full, err := appendNetwork(almost, "::1")
	if err != nil {
		t.Fatal(err)
	}
	if _, err = appendNetwork(full, "::2"); err == nil {
		t.Error("an entry past the limit was accepted")
	}
}

func TestMembersTakeEitherVerbButNotBoth(t *testing.T) {
	list, err := NewMembers(listFile(t, "deny 192.0.2.1;"))
	if err != nil || list.Lookup(netip.MustParseAddr("192.0.2.1")) != Allowed {
		t.Errorf("a denied address is no member: %v", err)
	}
	if _, err := NewMembers(listFile(t, "deny 192.0.2.0/24;\nallow 192.0.2.1;")); err == nil {
		t.Error("an exception was read as a member")
	}
}

func TestFamiliesStayApart(t *testing.T) {
	list, err := NewMembers(listFile(t, "::/0\n::ffff:192.0.2.0/120"))
	if err != nil {
		t.Fatal(err)
	}
	for addr, want := range map[string]Listing{"192.0.2.1": Allowed, "192.0.3.1": Unlisted, "::ffff:192.0.3.1": Unlisted, "fe80::1%eth0": Allowed} {
		if got := list.Lookup(netip.MustParseAddr(addr)); got != want {
			t.Errorf("%s is %v, want %v", addr, got, want)
		}
	}
	if list.Lookup(netip.Addr{}) != Unlisted {
		t.Error("a peer without an address is listed")
	}
}

func TestValuesAreWholeLinesAndStayOutOfErrors(t *testing.T) {
	list, err := NewValues(listFile(t, "\uFEFFkey-1 \r\n# gold\r\n\r\nkey#2; b"), strings.Clone)
	if err != nil {
		t.Fatal(err)
	}
	for value, want := range map[string]bool{"key-1": true, "key#2; b": true, "KEY-1": false, "key": false, "# gold": false, "": false} {
		if list.Contains(value) != want {
			t.Errorf("%q listed: want %v", value, want)
		}
	}
	for _, bad := range []string{"secret\x00", "secret\tname", "secret\rsecret", strings.Repeat("secret", maxLineLength)} {
		path := listFile(t, "fine\n"+bad)
		_, err := NewValues(path, strings.Clone)
		if err == nil || !strings.HasPrefix(err.Error(), path+":2: ") || strings.Contains(err.Error(), "secret") {
			t.Errorf("%.20q: %v", bad, err)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, text := range publishedForms {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		_, valuesErr := parseValues(text, strings.Clone)
		networks, err := parseNetworks(text, "")
		for _, err := range []error{err, valuesErr} {
			if err != nil && (len(err.Error()) > 1000 || strings.ContainsAny(err.Error(), "\n\r\x1b")) {
				t.Fatalf("the error is not one short line: %q", err)
			}
		}
		for i := range networks {
			networks[i].listing = Denied
		}
		table := newTable([][]network{slices.Clone(networks)})
		for _, n := range networks {
			if n.is4 && table.v4.lookup(n.first) != Denied || !n.is4 && table.v6.lookup(n.first) != Denied {
				t.Fatalf("%+v was read but is not listed", n)
			}
		}
	})
}
