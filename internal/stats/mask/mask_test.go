package mask

import (
	"math/rand/v2"
	"testing"
)

func TestTokensAreHiddenAndWordsStay(t *testing.T) {
	for path, want := range map[string]string{
		"/reset/9f86d081884c7d659a2feaa0c55ad015":               "/reset/…",
		"/hooks/550e8400-e29b-41d4-a716-446655440000/run":       "/hooks/…/run",
		"/bot110201543:AAHdqTcvCH1vGWJxfSeofSAs0K5PALDsaw/send": "/…/send",
		"/feed/SECRETTOKEN123.xml":                              "/feed/….xml",
		"/s/sk_live_51HxTq9Zr":                                  "/s/…",
		"/cart.jsp;jsessionid=abc/pay;":                         "/cart.jsp;…/pay;",
		"/t/eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.c2ln0aWc":      "/t/…",
		"/Users/AuthenticateByName":                             "",
		"/2024/05/how-to-install-debian-12-on-x86":              "",
		"/api/v2/oauth2/getUserById/1234567":                    "",
		"/wp-content/uploads/IMG_20240501.jpeg":                 "",
		"//.well-known/":                                        "",
	} {
		if want == "" {
			want = path
		}
		if got := string(AppendPath(make([]byte, 0, 127), path)); got != want {
			t.Errorf("%s became %s, want %s", path, got, want)
		}
	}
}

func TestRandomTokensOfEveryUsualAlphabetAreHidden(t *testing.T) {
	const digits, small, capital = "0123456789", "abcdefghijklmnopqrstuvwxyz", "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	random := rand.New(rand.NewPCG(1, 2))
	for _, alphabet := range []string{digits, small, digits + "abcdef", capital + "234567", small + capital, digits + small + capital + "-_"} {
		missed := 0
		for range 10_000 {
			token := make([]byte, 22)
			for i := range token {
				token[i] = alphabet[random.IntN(len(alphabet))]
			}
			if !Token(string(token)) {
				missed++
			}
		}
		if missed > 100 {
			t.Errorf("%d of 10,000 tokens made of %s stay in clear", missed, alphabet)
		}
	}
}
