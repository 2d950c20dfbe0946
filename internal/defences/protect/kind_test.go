package protect

import (
	"strings"
	"testing"
	"time"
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

func TestNoTrafficPushesOutAClassInUse(t *testing.T) {
	p := profile{classes: map[uint64]*class{}}
	now := time.Unix(1_900_000_000, 0).UnixNano()
	for second := range uint64(200) {
		now += int64(time.Second)
		p.observe(kind("GET /search?"), now, 0.4, true)
		for i := range uint64(100) {
			p.observe(Kind{Fine: second<<16 + 2*i + 1, Coarse: second<<16 + 2*i + 2}, now, 0.001, true)
		}
		p.endPeriod(new(period), now, 1, true, false)
	}
	if c := p.classOf(kind("GET /search?")); c.samples != 200 || len(p.classes) > mostClasses {
		t.Errorf("the search has %d samples, among %d classes", c.samples, len(p.classes))
	}
}

func TestAReceiptSurvivesItsText(t *testing.T) {
	want := Receipt{instance: 1, place: 2, serial: 3, kind: Kind{4, 5}, ids: Identities{6, 7, 8}}
	text := string(want.Append(nil))
	var got Receipt
	if err := got.Parse(text); err != nil || got != want {
		t.Errorf("got %+v, %v", got, err)
	}
	for _, bad := range []string{"", text[1:], text + "A", "\n" + text[1:], "*" + text[1:]} {
		if got.Parse(bad) == nil {
			t.Errorf("%q was read", bad)
		}
	}
}
