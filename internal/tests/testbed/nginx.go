package testbed

import (
	"fmt"
	"path/filepath"
	"strings"
)

// shippedGuard is where the shipped configs of nginx and Traefik find ccguard.
const shippedGuard = "127.0.0.1:9193"

// NginxOptions describes an nginx.
type NginxOptions struct {
	// Guard is the forward_auth listener, as a rule file names it.
	Guard string
	// HTTP is the rest of the http block, after the shipped http.conf.
	HTTP string
	// Edit changes each shipped file. It may be nil.
	Edit func(name, text string) string
	// Listens are the addresses that HTTP has it listen on.
	Listens []string
}

// nginxConfig runs one process, so that killing it leaves no worker behind.
const nginxConfig = `daemon off;
master_process off;
pid nginx.pid;
error_log stderr warn;
events { worker_connections 19000; }
http {
client_body_temp_path temp;
proxy_temp_path temp;
fastcgi_temp_path temp;
scgi_temp_path temp;
uwsgi_temp_path temp;
include ccguard/http.conf;
%s
}
`

// NginxCommand writes a config beside the shipped files, and returns what runs it.
func NginxCommand(t T, o NginxOptions) Command {
	t.Helper()
	dir := t.TempDir()
	shipped, err := filepath.Glob(filepath.Join(Root(t), "testdata", "examples", "nginx", "*.conf"))
	must(t, err)
	stream, datagrams := o.Guard, o.Guard
	if path, ok := strings.CutPrefix(o.Guard, "unix/"); ok {
		stream, datagrams = "unix:"+path, "unix:"+path+".log"
	}
	for _, path := range shipped {
		name := filepath.Base(path)
		text := strings.NewReplacer("="+shippedGuard, "="+datagrams, shippedGuard, stream).Replace(Example(t, "nginx/"+name))
		if o.Edit != nil {
			text = o.Edit(name, text)
		}
		WriteFile(t, filepath.Join(dir, "ccguard", name), text)
	}
	file := WriteFile(t, filepath.Join(dir, "nginx.conf"), fmt.Sprintf(nginxConfig, o.HTTP))
	return Command{Path: Program(t, "nginx"), Args: []string{"-e", "stderr", "-p", dir, "-c", file}, Listens: o.Listens}
}

// StartNginx runs nginx with one worker.
func StartNginx(t T, o NginxOptions) *Process {
	t.Helper()
	return Start(t, NginxCommand(t, o))
}

// nginxSite is an ordinary reverse proxy. Like Envoy's, it gives /api/ to the policy api.
const nginxSite = `
upstream origin { server %[3]s; keepalive 1024; }
upstream origin_grpc { server %[3]s; }
map $http_upgrade $upgrading { "" ""; default upgrade; }
keepalive_requests 1000000;
server {
listen %[1]s backlog=4096;
listen %[2]s http2;
include ccguard/server.conf;
client_max_body_size 64m;
proxy_http_version 1.1;
proxy_set_header Host $http_host;
proxy_set_header Upgrade $http_upgrade;
proxy_set_header Connection $upgrading;
%[4]s
}`

const nginxLocations = `
location / { proxy_pass http://origin; }
location /api/ { set $ccguard_policy api; proxy_pass http://origin; }
location /grpc. { grpc_pass origin_grpc; }`

func (d *Door) startNginx() *Process {
	d.t.Helper()
	d.H2C = FreeAddr(d.t)
	site := d.options.NginxSite
	if site == "" {
		site = nginxLocations
	}
	return StartNginx(d.t, NginxOptions{
		Guard: d.ForwardAuth, HTTP: fmt.Sprintf(nginxSite, d.Addr, d.H2C, d.Origin.Addr, site), Listens: []string{d.Addr},
		Edit: func(name, text string) string {
			if name == "headers.conf" && !d.options.Unreported {
				const report = "add_header %s $ccguard_%s always;\n"
				text += fmt.Sprintf(report, verdictHeader, "verdict") + fmt.Sprintf(report, ruleHeader, "rule") + fmt.Sprintf(report, shadowHeader, "shadow")
			}
			if d.options.Patient {
				text = strings.NewReplacer("1100ms", "29s", "1250ms", "30s", "250ms", "30s").Replace(text)
			}
			return text
		},
	})
}
