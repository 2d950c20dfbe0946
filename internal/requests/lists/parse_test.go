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
	"JSON array":                 `[{"cidr":"192.0.2.0/24"},{"cidr":"198.51.100.7"},{"cidr":"2001:db8::/32"}]`,
	"nginx":                      "deny 192.0.2.0/24;\n  deny\t198.51.100.7 ; # scanner\ndeny 2001:db8::/32;\n",
	"Fastly":                     `{"addresses":["192.0.2.0/24","198.51.100.7/32"],"ipv6_addresses":["2001:db8::/32"]}`,
	"CloudFront":                 `{"CLOUDFRONT_GLOBAL_IP_LIST": ["192.0.2.0/24"], "CLOUDFRONT_REGIONAL_EDGE_IP_LIST": ["198.51.100.7/32", "2001:db8::/32"]}`,
	"GitHub":                     `{"verifiable_password_authentication":false,"ssh_keys":["ssh-ed25519 AAAA"],"hooks":["192.0.2.0/24","2001:db8::/32"],"importer":["198.51.100.7"],"domains":{"website":["*.example.com"]}}`,
	"Azure":                      `{"changeNumber":3,"cloud":"Public","values":[{"name":"A.B","properties":{"region":"","addressPrefixes":["192.0.2.0/24","198.51.100.7/32","2001:db8::/32"],"networkFeatures":null}}]}`,
	"Stripe":                     `{"WEBHOOKS":["192.0.2.0/24","198.51.100.7","2001:db8::/32"]}`,
	"Cloudflare's API":           `{"result":{"ipv4_cidrs":["192.0.2.0/24","198.51.100.7/32"],"ipv6_cidrs":["2001:db8::/32"],"etag":"38f7"},"success":true,"errors":[]}`,
	"strings":                    `["192.0.2.0/24","198.51.100.7","2001:db8::/32"]`,
	"JSON that names the caller": `{"caller":"198.51.100.8","list":["192.0.2.0/24","198.51.100.7","2001:db8::/32"]}`,
	"JSON with remarks":          `[{"cidr":"192.0.2.0/24","via":"198.51.100.8"},{"cidr":"198.51.100.7"},{"cidr":"2001:db8::/32"}]`,
	"counts":                     "# IP\tnumber of lists\n192.0.2.0/24\t9\n198.51.100.7\t3\n2001:db8::/32 2\n",
	"CSV":                        "first_seen,dst_ip,port\n2026-01-01 10:00:00,192.0.2.0/24,443\n,,\n\"2026-01-02\",\"198.51.100.7\",\"80\"\n2026-01-03,2001:db8::/32,1\n",
	"CSV with semicolons":        "hits;ip\n9;192.0.2.0/24\n3;198.51.100.7\n2;2001:db8::/32\n",
	"geofeed":                    "192.0.2.0/24,US,US-CA,San Jose,\n198.51.100.7,DE,,,\n2001:db8::/32,PL,PL-14,Warszawa,02-784\n",
	"ranges":                     "192.0.2.0-192.0.2.130\n192.0.2.131 - 192.0.2.255 office\n198.51.100.7-198.51.100.7\n2001:db8::-2001:db8:ffff:ffff:ffff:ffff:ffff:ffff\n",
	"realip":                     "set_real_ip_from 192.0.2.0/24;\nset_real_ip_from 198.51.100.7;\nset_real_ip_from 2001:db8::/32;\nreal_ip_header CF-Connecting-IP;\n",
	"notes":                      "192.0.2.0 / 24 the office\n198.51.100.7 - a scanner\n2001:db8::/32\n",
	"nginx geo":                  "geo $bad {\n\tdefault 0;\n\tproxy 198.51.100.8;\n\t192.0.2.0/23 1;\n\t192.0.3.0/24 0; # ours\n\t198.51.100.7 \"a b\";\n\t2001:db8::/32 1;\n}\n",
	"nginx geo, inverted":        "geo $remote_addr $ok {\nranges;\ndefault yes;\n192.0.2.0-192.0.2.255 0;\n198.51.100.7-198.51.100.7 no;\n198.51.100.8 yes;\n2001:db8::/32 0;\n}\n",
	"nginx geo, included":        "192.0.2.0/24 1;\n198.51.100.0/24 1;\n198.51.100.0/25 0;\n198.51.100.7 1;\n2001:db8::/32 1;\n",
	"Excel's separator":          "sep=,\nip,note\n192.0.2.0/24,a\n198.51.100.7,b\n2001:db8::/32,c\n",
	"Excel's semicolon":          "sep=;\n1;192.0.2.0/24\n2;198.51.100.7\n3;2001:db8::/32\n",
	"quoted notes":               "note,ip,more\n\"seen with\n198.51.100.8\n\n# twice\",192.0.2.0/24,\n\"#1; \"\"a\"\", 198.51.100.8\",198.51.100.7,5\" disk\n,2001:db8::/32,\"one\ntwo\"\n",
	"rows in one cell":           "\"192.0.2.0/24,a\"\n\"198.51.100.7,b\"\n2001:db8::/32,\"unclosed\n",
	"title rows":                 "Blocked networks,,\n,,\nWho,,Why\nip,country,note\n192.0.2.0/24,,\n198.51.100.7,,\n2001:db8::/32,,\n",
	"typed":                      "192.0.2.77/24\n::ffff:198.51.100.7\n2001:DB8:0::1/32\n",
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
			strings.ReplaceAll(text, "\n", "\r"),
		} {
			list, err := new(Library).Addresses(nil, nil, nil, []string{listFile(t, saved)})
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
		"192.0.2.1 192.0.2.2":                              `:1: "192.0.2.1 192.0.2.2" has two addresses`,
		"192.0.2.1;192.0.2.2":                              `:1: a second entry`,
		"deny 192.0.2.1; deny 192.0.2.2;":                  `:1: a second entry`,
		"fe80::1%eth0":                                     `:1: "fe80::1%eth0" is not`,
		"<!doctype html>\n<title>502</title>":              `:1: "<!doctype html>" is not`,
		"\x1b[2J":                                          `:1: "\x1b[2J" is not`,
		"deny 192.0.2.1;\nallow 192.0.2.2;":                `:2: "allow" in a list of "deny" lines`,
		"192.0.2.77 0;":                                    `:1: in nginx's ` + "`geo`" + `, 0 may mark an exception`,
		"geo $a {\n192.0.2.1 1;":                           ":1: the `geo` block does not end",
		"geo $a {\ninclude more.conf;\n}":                  ":2: nginx's `include` is not followed",
		"geo $a { 192.0.2.1 1; }":                          ":1: a list can be one `geo` block",
		"ip,note\n192.0.2.1,\"a\nb\"\nnonsense,c":          `:4: "nonsense,c" is not`,
		"Sorry, too many requests":                         `:1: "Sorry, too many requests" is not`,
		"deny all;":                                        `:1: "all" is not`,
		"# a list\r192.0.2.1\n":                            `:1: a carriage return`,
		"; a list\r192.0.2.1\n":                            `:1: a carriage return`,
		"\n# " + strings.Repeat("x", maxLineLength):        `:2: a line may be at most 8192 bytes`,
		"{\"cidr\":\"192.0.2.0/24\"}\n{\"cidr\":\"nope\"}": `:2: "nope" is not`,
		"{\"prefixes\":[\n{\"cidr\":\"192.0.2.0/24\"}":     `:2: the JSON breaks off`,
		"{\"cidr\":\"192.0.2.0/24\"}\n{\"cidr\":\"192.0":   `:2: the JSON breaks off`,
		"{\n\"a\":1,\n\"b\" 2}":                            `:3: not valid JSON`,
		`{"error":"slow down","ip":"192.0.2.1"}`:           `:1: no list of addresses`,
		"{\"hooks\":[\"192.0.2.1\",\n\"192.0.2.256\"]}":    `:2: "192.0.2.256" is not`,
		`["192.0.2.1"]]`:                                   `:1: not valid JSON`,
		"Too many requests":                                `:1: "Too many requests" is not`,
		"Your address 192.0.2.1 is blocked":                `:1: "Your address 192.0.2.1 is blocked" is not`,
		"192.0.2.256\n192.0.2.1":                           `:1: "192.0.2.256" is not`,
		"192.0.2.1\nnonsense":                              `:2: "nonsense" is not`,
		"192.0.2.9-192.0.2.1":                              `:1: "192.0.2.9-192.0.2.1" is not`,
		"192.0.2.1-2001:db8::1":                            `:1: "192.0.2.1-2001:db8::1" is not`,
		"192.0.2.1 - 9":                                    `:1: "192.0.2.1 - 9" is not`,
		"192.0.2.0 255.255.255.0":                          `:1: "192.0.2.0 255.255.255.0" has two`,
		"from,to\n192.0.2.1,192.0.2.9":                     `:2: "192.0.2.1,192.0.2.9" has two`,
		"network,mask\n192.0.2.0,24":                       `:2: "192.0.2.0,24" has its prefix length`,
		"ip,action\n192.0.2.1,Allow":                       `:2: "allow" in a list of "deny" lines`,
		`{"error":"rate limited"}`:                         `:1: no list of addresses`,
		strings.Repeat(`{"a":`, 100):                       `:1: JSON may nest at most 32 deep`,
	} {
		path := listFile(t, text)
		_, err := new(Library).Addresses(nil, nil, nil, []string{path})
		if err == nil || !strings.HasPrefix(err.Error(), path+want) {
			t.Errorf("%.40q: got %v, want %s", text, err, want)
		}
	}
}

func TestFilesThatCannotBeListsAreRefusedUnread(t *testing.T) {
	huge := listFile(t, "")
	if err := os.Truncate(huge, MaxSize+1); err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]string{huge: "at most 128 MiB", t.TempDir(): "regular file", huge + ".missing": "no such file"} {
		_, err := new(Library).Members(path)
		if err == nil || !strings.Contains(err.Error(), path) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s and %q", err, path, want)
		}
	}
}

func TestEntriesPastTheLimitAreRefused(t *testing.T) {
	almost := make([]network, maxEntries-1, maxEntries)
	full, err := parseEntry("::1").appendTo(almost)
	if err != nil {
		t.Fatal(err)
	}
	if _, err = parseEntry("::2").appendTo(full); err == nil {
		t.Error("an entry past the limit was accepted")
	}
}

func TestMembersTakeEitherVerbButNotBoth(t *testing.T) {
	list, err := new(Library).Members(listFile(t, "deny 192.0.2.1;"))
	if err != nil || list.Lookup(netip.MustParseAddr("192.0.2.1")) != Allowed {
		t.Errorf("a denied address is no member: %v", err)
	}
	if _, err := new(Library).Members(listFile(t, "deny 192.0.2.0/24;\nallow 192.0.2.1;")); err == nil {
		t.Error("an exception was read as a member")
	}
}

func TestAHeaderAloneIsAnEmptyList(t *testing.T) {
	for _, text := range []string{"ip,note\n", "sep=;\r\nNote;IP Address\r\n", `"first_seen","dst_ip"`, "cidr", "geo $a {\ndefault 0;\n}"} {
		if networks, err := parseNetworks([]byte(text), "deny", ""); err != nil || len(networks) != 0 {
			t.Errorf("%q has %v: %v", text, networks, err)
		}
	}
}

func TestZerosWithoutADefaultAreAllowedOnlyIfTheyStandAlone(t *testing.T) {
	if networks, err := parseNetworks([]byte("10.0.0.0/8 0;"), "allow", ""); err != nil || len(networks) != 1 || networks[0].exception {
		t.Errorf("got %v, %v", networks, err)
	}
	if _, err := parseNetworks([]byte("10.0.0.0/8 0;\n10.0.0.1 1;"), "allow", ""); err == nil {
		t.Error("it guessed which is the exception")
	}
}

func TestFamiliesStayApart(t *testing.T) {
	list, err := new(Library).Members(listFile(t, "::/0\n::ffff:192.0.2.0/120"))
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
	list, err := new(Library).Values(listFile(t, "\uFEFFkey-1 \r\n# gold\r\n\r\nkey#2; b"), "", strings.Clone)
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
		_, err := new(Library).Values(path, "", strings.Clone)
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
		networks, err := parseNetworks(text, "", "")
		for _, err := range []error{err, valuesErr} {
			if err != nil && (len(err.Error()) > 1000 || strings.ContainsAny(err.Error(), "\n\r\x1b")) {
				t.Fatalf("the error is not one short line: %q", err)
			}
		}
		if slices.ContainsFunc(networks, func(n network) bool { return n.exception }) {
			return
		}
		table := newTable(networks)
		for _, n := range networks {
			if table.lookup(n.first, n.is4) <= depth(n.bits) {
				t.Fatalf("%+v was read but is not listed", n)
			}
		}
	})
}
