package page

import (
	"net/http"
	"strings"
	"testing"

	"github.com/ccguard/ccguard/internal/requests/request"
)

func FuzzTemplateChangesOnlyItsPlaceholders(f *testing.F) {
	f.Add(`<html lang="zh">`+Wait+" "+RetryAfter, "zh-CN,en;q=0.5")
	f.Fuzz(func(t *testing.T, html, languages string) {
		r := &request.Request{Headers: http.Header{"Accept-Language": {languages}}}
		got := string(NewTemplate([]byte(html)).Fill(new([]byte), r, 7))
		for l := range Languages {
			if got == strings.NewReplacer(RetryAfter, "7", Wait, string(l.AppendWait(nil, 7))).Replace(html) {
				return
			}
		}
		t.Errorf("%q became %q", html, got)
	})
}
