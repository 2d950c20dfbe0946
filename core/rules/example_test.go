package rules_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/ccguard/ccguard/core/rules"
)

func Example() {
	file, err := rules.Open("testdata/site.conf", nil) // two 404s a minute
	if err != nil {
		log.Fatal(err)
	}
	defer file.Close(context.Background())
	guard, err := file.Guard("default")
	if err != nil {
		log.Fatal(err)
	}

	site := http.NewServeMux()
	site.HandleFunc("/home", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "Welcome") })
	handler := guard.Middleware(site)

	for _, path := range []string{"/home", "/.env", "/home", "/.git/config", "/home"} {
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, path, nil))
		fmt.Println(path, w.Code)
	}
	// Output:
	// /home 200
	// /.env 404
	// /home 200
	// /.git/config 404
	// /home 429
}
