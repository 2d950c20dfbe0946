package main

import "github.com/ccguard/ccguard/internal/tests/testbed"

var (
	gunicornExport = &route{target: "/export?from={id}", ids: 500, want: "end of export"}
	gunicornNote   = &route{target: "/notes", ids: 10_000, form: "order={id}&note=Remark+{any}", want: "Saved order {id}."}
	gunicorn       = &application{
		start:  startGunicorn,
		pages:  []*route{{target: "/customers/{id}", ids: 499, want: "End of customer {id}."}},
		assets: []*route{asset("/assets/site.css", "/* end */"), asset("/assets/site.js", "/* end */")},
		calls:  []*route{{target: "/v1/orders/{id}", ids: 10_000, accept: acceptAny, want: `"id":{id},`}},
		forms:  []*route{gunicornNote},
	}
)

func startGunicorn(h host) string {
	addr := testbed.FreeAddr(h)
	h.start(testbed.Command{
		Path:    testbed.Program(h, "python3"),
		Args:    []string{"-B", "-m", "gunicorn", "--workers", "4", "--preload", "--no-control-socket", "--bind", addr, "orders:app"},
		Env:     []string{"PYTHONPATH=" + h.installed("python") + ":" + h.testdata("python")},
		Listens: []string{addr},
	})
	return addr
}
