package main

import "github.com/ccguard/ccguard/internal/tests/testbed"

var (
	reactSearch = &route{target: "/search?q=term{any}", want: "End of search term{any}.", whole: endsPage}
	react       = &application{
		start:  startReact,
		pages:  []*route{{target: "/products/{id}", ids: 10_000, want: "End of product {id}.", whole: endsPage}},
		assets: []*route{asset("/assets/site.css", "/* end */"), asset("/assets/site.js", "/* end */")},
		calls:  []*route{{target: "/stock/{id}", ids: 10_000, accept: acceptAny, want: `"id":{id},`}},
		forms:  []*route{{target: "/cart/{id}", ids: 10_000, form: "quantity=1", want: "Added {id}."}},
	}
)

func startReact(h host) string {
	addr := testbed.FreeAddr(h)
	h.start(testbed.Command{
		Path:    testbed.Program(h, "node"),
		Args:    []string{h.testdata("react/shop.cjs"), addr},
		Env:     []string{"NODE_ENV=production", "NODE_PATH=" + h.installed("react/node_modules")},
		Listens: []string{addr},
	})
	return addr
}
