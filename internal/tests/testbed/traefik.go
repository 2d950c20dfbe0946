package testbed

import (
	"fmt"
	"net/http"
	"path/filepath"
	"regexp"
	"strings"
)

// traefikReady shows when the files are loaded, which Traefik does all at once.
const traefikReady = `http:
  routers:
    ready: { rule: 'Host("ready")', priority: 1000, service: noop@internal }
`

// StartTraefik runs Traefik with the given files for its file provider. It trusts 127.0.0.1, as it would a CDN.
func StartTraefik(t T, addr string, files ...string) *Process {
	t.Helper()
	dir := t.TempDir()
	for i, text := range append(files, traefikReady) {
		WriteFile(t, filepath.Join(dir, fmt.Sprint(i, ".yaml")), text)
	}
	p := Start(t, Command{
		Path: Program(t, "traefik"),
		Args: []string{
			"--global.checkNewVersion=false", "--global.sendAnonymousUsage=false", "--providers.file.directory=" + dir,
			"--entryPoints.site.address=" + addr, "--entryPoints.site.forwardedHeaders.trustedIPs=127.0.0.1",
		},
		Listens: []string{addr},
	})
	client := NewClient()
	defer client.Close()
	p.until("Traefik to load its routers", func() bool {
		r, err := client.Do(addr, Request{Host: "ready"})
		return err == nil && r.Status == http.StatusTeapot
	})
	return p
}

const traefikHopSite = `http:
  routers:
    grpc: { rule: 'PathPrefix("/grpc.")', priority: 2, service: grpc@file }
    site: { rule: 'PathPrefix("/")', priority: 1, service: app@file }
`

// startTraefik follows the manual.
func (d *Door) startTraefik() *Process {
	d.t.Helper()
	if d.Kind == TraefikServe {
		return d.startAskingTraefik()
	}
	services := Snippets(d.t, "Traefik", d.hopAddr, d.Origin.Addr)[0]
	if d.options.Patient {
		services = strings.Replace(services, "timeout: 3s", "timeout: 60s", 1)
	}
	return StartTraefik(d.t, d.Addr, traefikHopSite, services, strings.NewReplacer("app", "grpc", "http://", "h2c://").Replace(services))
}

// traefikAskingSite gives /api/ to the policy api.
const traefikAskingSite = `
    ccguard-api:
      chain:
        middlewares: [ccguard-headers, ccguard-api-check]
    ccguard-api-check:
      forwardAuth: { address: "http://%[1]s/api", trustForwardHeader: true }
  routers:
    api: { rule: 'PathPrefix("/api/")', priority: 2, service: origin, middlewares: [ccguard-api] }
    site: { rule: 'PathPrefix("/")', priority: 1, service: origin, middlewares: [ccguard] }
  services:
    origin: { loadBalancer: { servers: [{ url: "http://%[2]s" }] } }
`

var hiddenDecision = regexp.MustCompile(`(?m)^ *(customResponseHeaders:|Ccguard-\w+: "")\n`)

// startAskingTraefik runs Traefik with the shipped forwardAuth middleware.
func (d *Door) startAskingTraefik() *Process {
	d.t.Helper()
	config := strings.ReplaceAll(Example(d.t, "traefik.yaml"), "127.0.0.1:9193", d.ForwardAuth)
	if !d.options.Unreported { // an admitted request takes these to the origin, which sends them back
		config = hiddenDecision.ReplaceAllString(config, "") + fmt.Sprintf("        authResponseHeaders: [%s]\n", strings.Join(decisionHeaders, ", "))
	}
	return StartTraefik(d.t, d.Addr, config+fmt.Sprintf(traefikAskingSite, d.ForwardAuth, d.Origin.Addr))
}
