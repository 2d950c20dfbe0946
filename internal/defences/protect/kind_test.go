package protect

import (
	"strings"
	"testing"
)

func kind(request string) Kind {
	method, target, _ := strings.Cut(request, " ")
	path, _, hasQuery := strings.Cut(target, "?")
	return KindOf(method, path, hasQuery)
}

func TestItemsShareAKindAndFunctionsDoNot(t *testing.T) {
	for _, c := range []struct {
		a, b string
		same bool
	}{
		{"GET /article/1", "GET /article/9f3c", true},
		{"GET /how-to-bake-bread", "GET /why-cats-purr", true},
		{"GET /static/app.css", "GET /static/theme.css", true},
		{"GET /o/r/blame/a", "GET /o/r/blame/b", true},
		{"GET /o/r/blame/a", "GET /o/r/src/a", false},
		{"GET /static/app.css", "GET /search/app.css", false},
		{"GET /static/app.css", "GET /static/app.css?s=1", false},
		{"GET /index.php", "GET /xmlrpc.php", false},
		{"GET /api/v1/users", "GET /api/v2/users", false},
		{"GET /login", "POST /login", false},
	} {
		if same := kind(c.a).Fine == kind(c.b).Fine; same != c.same {
			t.Errorf("%s and %s: same %t", c.a, c.b, same)
		}
	}
}
