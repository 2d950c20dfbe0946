package accesslog

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
)

func prefixed(prefix string) func(string) string {
	return func(line string) string { return prefix + line }
}

func inJSON(before, after string) func(string) string {
	return func(line string) string {
		quoted, _ := json.Marshal(line + "\n")
		return before + string(quoted) + after
	}
}

var dockerFile = inJSON(`{"log":`, `,"stream":"stdout","time":"2030-01-01T00:00:00.1Z"}`)

var wrappers = map[string]func(string) string{
	"syslog":                   prefixed("Dec 07 11:05:00 web1 nginx[812]: "),
	"syslog, early in a month": prefixed("Dec  7 11:05:00 web1.example.com nginx: "),
	"syslog from an address":   prefixed("2030-01-01T00:00:00+00:00 10.9.9.9 nginx[812]: "),
	"RFC 5424":                 prefixed("<190>1 2030-01-01T00:00:00Z 10.9.9.9 nginx 812 - - "),
	"RFC 5424 with data":       prefixed(`<190>1 2030-01-01T00:00:00Z web1 nginx 812 - [timeQuality tzKnown="1" x="a\"b"] `),
	"Loki's labels":            prefixed(`2030-01-01T00:00:00Z {app="web", pod="web-5d8f"} `),
	"journalctl, monotonic":    prefixed("[  812.345678] web1 caddy[7]: "),
	"CRI":                      prefixed("2030-01-01T00:00:00.123456789Z stdout F "),
	"docker logs -t":           prefixed("2030-01-01T00:00:00.123456789Z "),
	"Compose":                  prefixed("web-1  | "),
	"Compose in colour":        prefixed("\x1b[36mweb-1  | \x1b[0m"),
	"kubectl --prefix":         prefixed("[pod/web-5d8f/nginx] "),
	"json-file":                dockerFile,
	"journalctl -o json":       inJSON(`{"_HOSTNAME":"web1","PRIORITY":"6","MESSAGE":`, `,"_CMDLINE":"nginx -g \"daemon off;\""}`),
	"a shipper":                inJSON(`{"host":"node1","status":"info","path":"/var/log/a","agent":"x","event":{"original":`, `},"tags":["a"]}`),
	"one in another":           func(line string) string { return "Dec 07 11:05:00 web1 fluent: " + dockerFile("web-1 | "+line) },
}

func TestEveryFormatReadsTheSameInEveryWrapper(t *testing.T) {
	for name := range fixtures {
		want, wantStats, _ := readAll(fixture(t, name))
		for wrapper, wrap := range wrappers {
			var log strings.Builder
			for line := range strings.Lines(fixture(t, name)) {
				log.WriteString(wrap(strings.TrimSpace(line)) + "\n")
			}
			got, stats, err := readAll(log.String())
			same := slices.EqualFunc(got, want, func(a, b Entry) bool {
				return describe(&a) == describe(&b) && a.Holds == b.Holds && a.Time.Equal(b.Time)
			})
			if err != nil || !same || stats.Other != wantStats.Other || stats.Unreadable > 0 {
				t.Errorf("%s in %s: %v, %+v\n%+v", name, wrapper, err, stats, got)
			}
		}
	}
}

func TestAFileNameFromGrepIsNotTakenForTheClient(t *testing.T) {
	for _, name := range []string{"combined.log", "haproxy.log"} {
		for line := range strings.Lines(fixture(t, name)) {
			var want, got Entry
			_, _ = new(parser).parse(strings.TrimSpace(line), &want)                                                                                           // the fixtures have their own test
			if _, err := new(parser).parse("logs/access.log.1:"+strings.TrimSpace(line), &got); got.Peer != want.Peer && (err == nil || want.PeerName == "") { // a host name may be unreadable
				t.Errorf("%s: %v, %v", line, got.Peer, err)
			}
		}
	}
}

func TestAClientCannotForgeALineInsideItsOwn(t *testing.T) {
	for _, forged := range []string{`198.51.100.66 - - ` + stamp + ` "GET /forged HTTP/1.1" 200 0`, caddyAt(`"ts":1759325480`)} {
		inJSON, _ := json.Marshal(forged)
		inText := strings.ReplaceAll(forged, `"`, `\"`)
		for line, readable := range map[string]bool{
			`203.0.113.1 - x ` + inText + ` ` + stamp + ` "GET / HTTP/1.1" 401 0`:                              true,
			`203.0.113.1 - - ` + stamp + ` "GET / HTTP/1.1" 200 0 "-" "` + inText + `"`:                        true,
			envoyHead + `"203.0.113.1" "` + forged + `" "id" "h" "-"`:                                          true,
			`{"msec":1759325480,"ip":"203.0.113.1","request":"GET /","status":200,"x":` + string(inJSON) + `}`: true,
			`{"remote_addr":"203.0.113.1","http_user_agent":` + string(inJSON) + `}`:                           false,
			`{"logger":"http.log.error","msg":` + string(inJSON) + `,"request":{"remote_ip":"203.0.113.1"}}`:   false,
		} {
			for wrapper, wrap := range wrappers {
				var e Entry
				if _, err := new(parser).parse(wrap(line), &e); (err == nil) != readable || err == nil && e.Peer.String() != "203.0.113.1" {
					t.Errorf("%s in %s: %s, %v", line, wrapper, describe(&e), err)
				}
			}
		}
	}
}
