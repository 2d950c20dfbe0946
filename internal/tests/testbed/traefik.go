package testbed

import (
	"fmt"
	"net/http"
	"path/filepath"
	"regexp"
	"strings"
)

// traefikSite gives /api/ to the policy api. The host "ready" shows when it is loaded.
const traefikSite = `
    ccguard-api:
      chain:
        middlewares: [ccguard-headers, ccguard-api-check]
    ccguard-api-check:
      forwardAuth: { address: "http://%[1]s/api", trustForwardHeader: true }
  routers:
    ready: { rule: 'Host("ready")', priority: 3, service: noop@internal }
    api: { rule: 'PathPrefix("/api/")', priority: 2, service: origin, middlewares: [ccguard-api] }
    site: { rule: 'PathPrefix("/")', priority: 1, service: origin, middlewares: [ccguard] }
  services:
    origin: { loadBalancer: { servers: [{ url: "http://%[2]s" }] } }
`

var hiddenDecision = regexp.MustCompile(`(?m)^ *(customResponseHeaders:|Ccguard-\w+: "")\n`)

// startTraefik runs Traefik with the shipped middleware. It trusts 127.0.0.1, as it would a CDN.
func (d *Door) startTraefik() *Process {
	d.t.Helper()
	config := strings.ReplaceAll(Example(d.t, "traefik.yaml"), shippedGuard, d.ForwardAuth)
	if !d.options.Unreported { // an admitted request takes these to the origin, which sends them back
		config = hiddenDecision.ReplaceAllString(config, "") + fmt.Sprintf("        authResponseHeaders: [%s]\n", strings.Join(decisionHeaders, ", "))
	}
	file := WriteFile(d.t, filepath.Join(d.t.TempDir(), "traefik.yaml"), config+fmt.Sprintf(traefikSite, d.ForwardAuth, d.Origin.Addr))
	p := Start(d.t, Command{
		Path: Program(d.t, "traefik"),
		Args: []string{
			"--global.checkNewVersion=false", "--global.sendAnonymousUsage=false", "--providers.file.filename=" + file,
			"--entryPoints.site.address=" + d.Addr, "--entryPoints.site.forwardedHeaders.trustedIPs=127.0.0.1",
		},
		Listens: []string{d.Addr},
	})
	p.until("Traefik to load its routers", func() bool { return d.Do(Request{Host: "ready"}).Status == http.StatusTeapot })
	return p
}
