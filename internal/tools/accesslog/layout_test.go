package accesslog

import (
	"fmt"
	"strings"
	"testing"
)

const (
	localTime = "01/Oct/2025:13:31:20 +0000"
	firefox   = "Mozilla/5.0 (X11, Linux) Firefox/143.0"
	plainGet  = "13:31:20 GET /a 200 peer=192.0.2.1"
)

// A want of "" means that the line does not fit.
var layouts = []struct{ format, line, want string }{
	{`$remote_addr [$time_local] "$request" $status`, `192.0.2.1 [` + localTime + `] "GET /a HTTP/1.1" 200`, plainGet},
	{`$remote_addr [$time_local] "$request" $status`, `Oct  1 13:31:20 web nginx: 192.0.2.1 [` + localTime + `] "GET /a HTTP/1.1" 200`, plainGet},
	{`$remote_addr [$time_local] "$request" $status`, `{"log":"192.0.2.1 [` + localTime + `] \"GET /a HTTP/1.1\" 200\n","stream":"stdout"}`, plainGet},
	{"log_format main escape=default '$remote_addr [$time_local] '\n\t'\"$request\" $status';", `192.0.2.1 [` + localTime + `] "GET /a HTTP/1.1" 200`, plainGet},
	{`"$remote_addr" "$time_local" "$request" "$status"`, `"192.0.2.1" "` + localTime + `" "GET /a HTTP/1.1" "200"`, plainGet},
	{`$time_iso8601\t${remote_addr}:$remote_port\t$request\t$status\t$http_referer`, "2025-10-01T15:31:20+02:00\t192.0.2.1:99\tGET /a HTTP/1.1\t200\t", plainGet},
	{
		`$msec|$request_time|$status|$request_method|$scheme://$host$request_uri|$http_user_agent|$remote_addr`,
		`1759325480.750|0.250|404|GET|https://example.com/a?b|x|192.0.2.66|2001:db8::1`,
		"13:31:20.5 GET /a?b 404 peer=2001:db8::1 host=example.com took=250ms agent=x|192.0.2.66",
	},
	{
		`$remote_addr $time_local $request $status $upstream_addr $upstream_status $http_user_agent $http_referer $http_x_forwarded_for`,
		`10.0.0.2 ` + localTime + ` GET /a HTTP/1.1 502 10.0.0.5:80, 10.0.0.6:80 504, 502 ` + firefox + ` - 192.0.2.7`,
		"13:31:20 GET /a 502 peer=10.0.0.2 agent=" + firefox + " for=192.0.2.7",
	},
	{
		`$remote_addr $time_local $request $status $http_user_agent $http_x_forwarded_for`,
		`10.0.0.2 ` + localTime + ` GET /a HTTP/1.1 502 ` + firefox + ` 192.0.2.7, 10.0.0.1`,
		"13:31:20 GET /a 502 peer=10.0.0.2 agent=" + firefox + " for=192.0.2.7, 10.0.0.1",
	},
	{
		`$http_x_forwarded_for [$time_local] "$request_method $uri$is_args$args $server_protocol" $status`,
		`192.0.2.7, 192.0.2.1 [` + localTime + `] "GET /100%/a?b=%20 HTTP/1.1" 200`,
		"13:31:20 GET /100%25/a?b=%20 200 peer=192.0.2.1 for=192.0.2.7, 192.0.2.1",
	},
	{
		`{"who":"$remote_addr","when":"$time_local","what":"$request","how":$status,"with":"$http_user_agent"}`,
		`{"who":"192.0.2.1","when":"` + localTime + `","what":"GET /a HTTP/1.1","how":200,"with":"say \"hi\"\u0021"}`, plainGet + ` agent=say "hi"!`,
	},
	{`$remote_addr [$time_local] "$request" $status`, `192.0.2.1 [` + localTime + `] "GET /a HTTP/1.1" 200 512`, ""},
	{`$remote_addr [$time_local] "$request" $status "$http_user_agent"`, `192.0.2.1 [` + localTime + `] "GET /a HTTP/1.1" 200 "-" "curl/8"`, ""},
	{`$remote_addr $host [$time_local] "$request" $status`, `example.com 192.0.2.1 [` + localTime + `] "GET /a HTTP/1.1" 200`, ""},
	{`$remote_addr [$time_local] "$request" $status $request_time`, `192.0.2.1 [` + localTime + `] "GET /a HTTP/1.1" 200 512`, ""},
}

func readBy(t *testing.T, format, log string) (got []string, stats Stats, err error) {
	t.Helper()
	l, err := ParseLayout(format)
	if err != nil {
		t.Fatalf("%s: %v", format, err)
	}
	stats, err = Read([]Source{{Name: "log", Reader: strings.NewReader(log), Layout: l}}, func(e *Entry) error {
		got = append(got, describe(e))
		return nil
	})
	return got, stats, err
}

func TestALayoutReadsWhatFitsItAndNothingElse(t *testing.T) {
	for _, c := range layouts {
		got, _, err := readBy(t, c.format, c.line)
		if strings.Join(got, "") != c.want || c.want == "" && !strings.Contains(fmt.Sprint(err), "line 1: does not fit --log-format") {
			t.Errorf("%s\n%s\n got %q, %v\nwant %q", c.format, c.line, got, err, c.want)
		}
	}
}

func TestAnUnusableLayoutIsRefusedWithItsCause(t *testing.T) {
	for format, want := range map[string]string{
		` -  [] ""  `:                           "single quotes",
		`%h %l %u %t "%r" %>s`:                  "nginx's log_format",
		`$real_ip [$time_local] $request`:       "$remote_addr",
		`$remote_addr "$request" $status`:       "$time_iso8601",
		`$remote_addr $msec $uri $status`:       "$request",
		`$remote_addr [$time_local] "$request"`: "$status",
	} {
		if _, err := ParseLayout(format); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want a word of %s", format, err, want)
		}
	}
}

func TestAnyOtherLayoutGetsAWordOfLogFormat(t *testing.T) {
	const head = `192.0.2.1 - - [` + localTime + `] `
	for _, line := range []string{
		`192.0.2.1|` + localTime + `|GET /a HTTP/1.1|200`,
		head + `example.com "GET /a HTTP/1.1" 200 512`,
		head + `"GET /a HTTP/1.1" 51 200`,
		head + `"GET /a HTTP/1.1" 200 "-" "` + firefox + `" "-"`,
		head + `"GET /a HTTP/1.1" 200 512 "` + firefox + `" "-"`,
		head + `"GET /a HTTP/1.1" 200 512 0.004 "-" "` + firefox + `"`,
		head + `"GET /a HTTP/1.1" 200 512 "example.com" "-" "` + firefox + `"`,
		head + `"/a" 200 512`,
		head + `"GET example.com/a HTTP/1.1" 200 512`,
	} {
		_, stats, err := readAll(strings.Repeat(line+"\n", 3))
		if said := fmt.Sprint(err, stats.Warnings()); !strings.Contains(said, "--log-format") {
			t.Errorf("%s: %s", line, said)
		}
	}
	for name := range fixtures {
		if _, stats, _ := readAll(fixture(t, name)); len(stats.Warnings()) > 0 {
			t.Errorf("%s: %q", name, stats.Warnings())
		}
	}
}

func FuzzLayout(f *testing.F) {
	for _, c := range layouts {
		f.Add(c.format, c.line)
	}
	f.Fuzz(func(t *testing.T, format, line string) {
		if l, err := ParseLayout(format); err == nil {
			readsSanely(t, &parser{layout: l}, line)
		}
	})
}

// FuzzClientText puts a client's text into the user agent and the target of each format that
// escapes it, as its server would. Nothing that a client writes may change who it is taken for.
func FuzzClientText(f *testing.F) {
	f.Add("/a", `x" "192.0.2.66`)
	f.Add(`/" [Client 192.0.2.66] http`, `] "GET / HTTP/1.1" 200 1`)
	custom, _ := ParseLayout(`$http_user_agent|$remote_addr|$time_local|$status|$request_method "$request_uri"`)
	f.Fuzz(func(t *testing.T, target, agent string) {
		escape := func(s string) (text string) {
			for _, c := range []byte(s) {
				if c < ' ' || c > '~' || c == '"' || c == '\\' {
					text += fmt.Sprintf(`\x%02X`, c)
				} else {
					text += string(rune(c))
				}
			}
			return text
		}
		target, agent = "/"+strings.ReplaceAll(target, " ", "+"), "a"+agent
		for template, layout := range map[string]*Layout{
			`192.0.2.1 - - [` + localTime + `] "GET %[1]s HTTP/1.1" 200 1 "-" "%[2]s"`:                                            nil,
			`192.0.2.1 - - [2025-10-01T13:31:20+00:00] "GET %[1]s HTTP/1.1" 200 1 "-" "%[2]s"`:                                    nil,
			`[` + localTime + `] - 200 200 - GET http h "%[1]s" [Client 192.0.2.1] [Length 1] [Gzip -] [Sent-to app] "%[2]s" "-"`: nil,
			`%[2]s|192.0.2.1|` + localTime + `|200|GET "%[1]s"`:                                                                   custom,
		} {
			var e Entry
			line := fmt.Sprintf(template, escape(target), escape(agent))
			if _, err := (&parser{layout: layout}).parse(line, &e); err != nil || e.Peer.String() != "192.0.2.1" || e.Status != 200 || e.Target != target || e.UserAgent != agent {
				t.Errorf("%s is read as %q, %v", line, describe(&e), err)
			}
		}
	})
}
