package challenge

import (
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/ccguard/ccguard/internal/requests/page"
	"github.com/ccguard/ccguard/internal/requests/request"
)

func pageIn(languages string) string {
	r := request.Request{Host: host, Headers: http.Header{"Accept-Language": {languages}}}
	return string(signer.AppendPage(nil, &r, start, easy, time.Hour))
}

func TestSolvingThePageEarnsAPassForItsTTL(t *testing.T) {
	cookie, err := Solve([]byte(pageIn("en")))
	if err != nil {
		t.Fatal(err)
	}
	for after, want := range map[time.Duration]bool{time.Hour - time.Second: true, time.Hour: false} {
		if _, got := signer.Pass(bearing(host, cookie.String()), start.Add(after), easy); got != want {
			t.Errorf("after %v: pass = %v, want %v", after, got, want)
		}
	}
	for _, page := range []string{"Too Many Requests", challengeAttribute + "00", challengeAttribute + strings.Repeat("z", 99)} {
		if _, err := Solve([]byte(page)); err == nil {
			t.Errorf("solved %q", page)
		}
	}
}

func TestPageFollowsTheBrowsersLanguage(t *testing.T) {
	for header, want := range map[string]string{
		"":                           "en",
		"fr":                         "en",
		"zha":                        "en",
		"en-US,en;q=0.9,zh-CN;q=0.8": "en",
		"zh-CN,zh;q=0.9,en;q=0.8":    "zh-Hans",
		"ZH-tw":                      "zh-Hans",
		"ja, zh;q=0.9, en;q=0.8":     "zh-Hans",
	} {
		if !strings.Contains(pageIn(header), `<html lang="`+want+`">`) {
			t.Errorf("the page for %q is not in %s", header, want)
		}
	}
}

func TestPageIsSmallAndSelfContained(t *testing.T) {
	for _, language := range []string{"en", "zh"} {
		html := pageIn(language)
		t.Logf("%s: %d bytes", language, len(html))
		if len(html) >= 8000 || !utf8.ValidString(html) {
			t.Errorf("%s: %d bytes, valid UTF-8: %v", language, len(html), utf8.ValidString(html))
		}
		if found := regexp.MustCompile(`//|src=|url\(|[>"]\{\w+\}`).FindString(html); found != "" {
			t.Errorf("%s: the page holds %q", language, found)
		}
		for _, element := range []string{"script", "style"} {
			_, rest, _ := strings.Cut(html, "<"+element+">")
			text, _, _ := strings.Cut(rest, "</"+element+">")
			if !strings.Contains(ContentSecurityPolicy, element+"-src "+page.HashSource(text)) {
				t.Errorf("%s: the policy does not permit the page's %s", language, element)
			}
		}
	}
}

func TestPageRepeatsNothingFromTheRequest(t *testing.T) {
	const mark = "<marked>"
	r := request.Request{Host: mark, Target: "/" + mark, Headers: http.Header{"Accept-Language": {"zh-" + mark}}}
	if page := signer.AppendPage(nil, &r, start, easy, time.Hour); strings.Contains(string(page), "marked") {
		t.Errorf("the page repeats the request:\n%s", page)
	}
}

func BenchmarkPage(b *testing.B) {
	r := bearing(host, "")
	var page []byte
	for b.Loop() {
		page = signer.AppendPage(page[:0], r, start, easy, time.Hour)
	}
}
