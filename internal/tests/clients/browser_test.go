package clients

import (
	_ "embed"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/ccguard/ccguard/internal/tests/testbed"
	"github.com/ccguard/ccguard/internal/tests/testbed/browser"
)

// app has images on a second subdomain, broken thumbnails, calls of its own and to
// another origin, calls whose session has expired, a WebSocket and a form.
//
//go:embed testdata/app.html
var app string

func addApp(mux *http.ServeMux) {
	serve := func(pattern string, status int, contentType, body string) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, _ *http.Request) {
			for name, value := range map[string]string{
				"Content-Type": contentType, "Cache-Control": "no-store",
				"Access-Control-Allow-Origin": "*", "Access-Control-Allow-Methods": "PUT", "Access-Control-Allow-Headers": "Authorization",
			} {
				w.Header().Set(name, value)
			}
			w.WriteHeader(status)
			_, _ = io.WriteString(w, body)
		})
	}
	serve("/app", http.StatusOK, "text/html", app)
	serve("/images/", http.StatusOK, "image/svg+xml", `<svg xmlns="http://www.w3.org/2000/svg"/>`)
	serve("/api/items/", http.StatusOK, "application/json", "{}")
	serve("/api/expired/", http.StatusUnauthorized, "application/json", "{}")
	mux.HandleFunc("POST /comment", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/plain")
		_, _ = fmt.Fprint(w, "Result: got ", r.PostFormValue("text"))
	})
}

// chromium goes on in the tab that it left open, sends the form, and opens the app again.
func chromium(t *testing.T, addr string) visit {
	tab, url := browser.Start(t), "http://www.site.test"+strings.TrimPrefix(addr, "127.0.0.1")+"/app"
	do := func(t *testing.T, script, want string) {
		t.Helper()
		_, err := chromedp.Run(tab, chromedp.Evaluate[string](`document.querySelector("output")?.replaceChildren(); `+script+`; ""`))
		must(t, err)
		var shown string
		testbed.Eventually(t, "the page's result", func() bool {
			shown, _ = chromedp.Run(tab, chromedp.Evaluate[string]("document.body.innerText")) // This fails while a page loads.
			return strings.Contains(shown, "Result:")
		})
		if !strings.Contains(shown, want) {
			t.Errorf("after %s the page says %q", script, shown)
		}
	}
	load := fmt.Sprintf("document.body.replaceChildren(); location.href = %q", url)
	opened := false
	return func(t *testing.T) {
		if !opened {
			do(t, load, "all served")
			opened = true
		}
		do(t, "refresh()", "all served")
		do(t, "document.forms[0].submit()", "got a comment")
		do(t, load, "all served")
	}
}
