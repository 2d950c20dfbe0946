package testbed

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
)

// nginxConfig runs one process, so that killing it leaves no worker behind.
const nginxConfig = `daemon off;
master_process off;
pid nginx.pid;
error_log stderr warn;
events { worker_connections 19000; }
http {
access_log off;
client_body_temp_path temp;
proxy_temp_path temp;
fastcgi_temp_path temp;
scgi_temp_path temp;
uwsgi_temp_path temp;
%s
}
`

// StartNginx runs nginx with one worker and the given http block, and waits for its listeners.
func StartNginx(t T, http string, listens ...string) *Process {
	t.Helper()
	dir := t.TempDir()
	file := WriteFile(t, filepath.Join(dir, "nginx.conf"), fmt.Sprintf(nginxConfig, http))
	return Start(t, Command{Path: Program(t, "nginx"), Args: []string{"-e", "stderr", "-p", dir, "-c", file}, Listens: listens})
}

// nginxSite is an ordinary reverse proxy, with WebSockets and gRPC.
const nginxSite = `
map $http_upgrade $upgrading { "" ""; default upgrade; }
keepalive_requests 1000000;
server {
listen %s backlog=4096;
listen %s http2;
client_max_body_size 64m;
proxy_set_header Upgrade $http_upgrade;
%s
location / { %s }
location /grpc. { grpc_pass app_grpc; grpc_set_header X-Forwarded-For $proxy_add_x_forwarded_for; }
}`

var backupServer, keepalive = regexp.MustCompile(`.* backup;`), regexp.MustCompile(`keepalive .*`)

// startNginx follows the manual.
func (d *Door) startNginx() *Process {
	d.t.Helper()
	d.H2C = FreeAddr(d.t)
	steps := Snippets(d.t, "nginx", d.hopAddr, d.Origin.Addr)
	upstream, pass := steps[0], steps[1]
	if d.options.Patient {
		upstream = backupServer.ReplaceAllString(upstream, "")
	}
	// Tests use ports that are not the scheme's own.
	headers := strings.NewReplacer(`Connection ""`, "Connection $upgrading", "$host", "$http_host").Replace(steps[2])
	upstream += keepalive.ReplaceAllString(strings.Replace(upstream, "app", "app_grpc", 1), "")
	return StartNginx(d.t, upstream+fmt.Sprintf(nginxSite, d.Addr, d.H2C, headers+d.options.NginxServer, pass), d.Addr)
}
