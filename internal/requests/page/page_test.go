package page

import (
	"net/http"
	"testing"

	"github.com/ccguard/ccguard/internal/requests/request"
)

func TestAWaitInWordsIsNeverTooShort(t *testing.T) {
	for seconds, want := range map[int]string{
		1: "1 second", 2: "2 seconds", 119: "119 seconds", 120: "2 minutes", 121: "3 minutes",
		3600: "60 minutes", 7200: "2 hours", 94080: "27 hours", 172800: "2 days", 172801: "3 days",
	} {
		if got := string(English.AppendWait(nil, seconds)); got != want {
			t.Errorf("%d seconds are %q, want %q", seconds, got, want)
		}
	}
}

func TestATemplateWordsTheWaitInItsOwnLanguageIfItCan(t *testing.T) {
	r := &request.Request{Headers: http.Header{"Accept-Language": {"zh-CN"}}}
	for start, want := range map[string]string{"<html>": "3 分钟", `<HTML class=a lang="en-GB">`: "3 minutes", "<html lang=de>": "3 分钟"} {
		got := NewTemplate([]byte(start+Wait+"/"+RetryAfter+".")).Fill(new([]byte), r, 180)
		if string(got) != start+want+"/180." {
			t.Errorf("got %s, want the wait as %s", got, want)
		}
	}
}
