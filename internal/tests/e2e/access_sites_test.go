package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/ccguard/ccguard/internal/tests/testbed"
)

var accessSites = map[string]accessSite{
	"nginx": {
		program: "nginx", start: startNginxSite, failsFrozen: hasBody,
		want: map[string]int{"/": 200, "/admin": 403, "/private/": 401, "/members/": 302, "/internal/file": 404, "/accelerated": 200, "/gone": 410},
	},
	"PHP-FPM": {
		program: "nginx", start: startPHPSite, failsFrozen: hasBody,
		want: map[string]int{"/": 200, "/admin": 403, "/private/": 401, "/internal/file": 404, "/gone": 410},
	},
	"Traefik": {
		program: "traefik", start: startTraefikSite, polls: true,
		want: map[string]int{"/": 200, "/admin": 403, "/private/": 401, "/members/": 401, "/gone": 418},
	},
	"HAProxy": {
		program: "haproxy", start: startHAProxySite, polls: true,
		want: map[string]int{"/": 200, "/admin": 403, "/private/": 401, "/members/": 302, "/gone": 410},
	},
	"Apache": {
		program: "apache2", start: startApacheSite, failsFrozen: func(probe) bool { return true },
		want: map[string]int{"/": 200, "/admin": 403, "/private/": 401, "/internal/file": 403, "/gone": 410},
	},
	"Envoy": {
		program: "envoy", start: func(b accessBed) *testbed.Process { return startEnvoySite(b, testbed.EnvoyServe) },
		want: map[string]int{"/": 200, "/admin": 403, "/members/": 302, "/gone": 410},
	},
	"Envoy with ext_proc": {
		program: "envoy", start: func(b accessBed) *testbed.Process { return startEnvoySite(b, testbed.ExtProcServe) },
		want: map[string]int{"/": 200, "/admin": 403, "/members/": 302, "/gone": 410},
	},
}

func hasBody(p probe) bool { return p.body != "" }

// ann's password is "secret".
const passwords = "ann:{SHA}5en6G6MezRroT3XKqkdPOmY/BfQ=\n"

const nginxAccessRules = `
	location /private/ { satisfy any; allow STAFF; deny all; auth_basic staff; auth_basic_user_file PASSWORDS; PASS }
	location /admin { allow STAFF; deny all; PASS }
	location /internal/ { internal; return 200 "a file"; }
	location /gone { return 410; }
	location /old/ { rewrite ^/old/(.*) /new/$1 last; }
	location / { PASS }`

const nginxAccessSite = `UPSTREAM
proxy_read_timeout 5s;
auth_request /session;
server {
	listen ADDR;
	recursive_error_pages on;
	error_page 401 = @login;
	auth_request_set $user $upstream_http_x_user;
	proxy_set_header X-User $user;
	proxy_set_header X-Real-IP $remote_addr;
	HEADERS
	location = /session {
		internal;
		if ($request_uri !~ ^/(members|private)/) { return 204; }
		proxy_pass http://OTHER;
	}
	location @login {
		auth_request off;
		error_page 500 /gone;
		if ($uri ~ ^/private/) { return 401; }
		return 302 /login;
	}
	location /other/ { proxy_pass http://OTHER/; }
	RULES
}`

func startNginxSite(b accessBed) *testbed.Process {
	steps := b.steps("nginx")
	if b.next == "" {
		steps[0], steps[1] = "", "proxy_pass http://"+b.origin+";"
	}
	rules := b.fill(nginxAccessRules, "PASSWORDS", b.file("passwords", passwords), "PASS", steps[1])
	return testbed.StartNginx(b.t, b.fill(nginxAccessSite, "UPSTREAM", steps[0], "HEADERS", steps[2], "RULES", rules), b.addr)
}

const phpAccessSite = `proxy_read_timeout 5s;
client_max_body_size 64m;
server {
	LISTEN
	server_name example.com;
	RULES
	location = /index.php {
		fastcgi_pass FPM;
		fastcgi_param SCRIPT_FILENAME SCRIPT;
		fastcgi_param REQUEST_METHOD $request_method;
		fastcgi_param REQUEST_URI $request_uri;
		fastcgi_param CONTENT_LENGTH $content_length;
		fastcgi_param REMOTE_ADDR $remote_addr;
		fastcgi_param REQUEST_SCHEME $scheme;
		fastcgi_param SERVER_PORT $server_port;
		fastcgi_param HTTPS $https if_not_empty;
		PARAMS
	}
}`

const phpMirror = `<?php
foreach (['REQUEST_METHOD', 'REQUEST_URI', 'HTTP_HOST', 'REMOTE_ADDR', 'REQUEST_SCHEME', 'SERVER_PORT', 'HTTPS'] as $name) {
	echo $name, '=', $_SERVER[$name] ?? '', "\n";
}
echo md5(file_get_contents('php://input'));`

func startPHPSite(b accessBed) *testbed.Process {
	fpm := testbed.FreeAddr(b.t)
	pool := b.file("fpm.conf", "[global]\nerror_log = /dev/null\n[site]\nlisten = "+fpm+"\npm = static\npm.max_children = 1\n")
	php := testbed.Start(b.t, testbed.Command{
		Path: testbed.Program(b.t, "php-fpm"), Args: []string{"--nodaemonize", "--allow-to-run-as-root", "--no-php-ini", "--fpm-config", pool}, Listens: []string{fpm},
	})
	b.t.Cleanup(func() { _ = php.Stop() }) // a kill would leave its worker

	front, listen, params := "", "listen "+b.addr+";", ""
	if b.next != "" {
		steps := b.steps("PHP-FPM")
		front, listen, params = b.steps("nginx")[0]+strings.Replace(steps[0], "listen 80;", listen, 1), steps[1], steps[2]
	}
	rules := b.fill(nginxAccessRules, "PASSWORDS", b.file("passwords", passwords), "PASS", "try_files /absent /index.php;")
	site := b.fill(phpAccessSite, "LISTEN", listen, "RULES", rules, "FPM", fpm, " SCRIPT;", " "+b.file("index.php", phpMirror)+";", "PARAMS", params)
	return testbed.StartNginx(b.t, front+site, b.addr)
}

const traefikAccessSite = `http:
  middlewares:
    staff: { ipAllowList: { sourceRange: [STAFF] } }
    password: { basicAuth: { usersFile: PASSWORDS } }
    session: { forwardAuth: { address: "http://OTHER/session" } }
    rewrite: { replacePathRegex: { regex: "^/old/(.*)", replacement: "/new/$1" } }
  routers:
    admin: { rule: 'PathPrefix("/admin")', service: SERVICE, middlewares: [staff] }
    private: { rule: 'PathPrefix("/private/")', service: SERVICE, middlewares: [password] }
    members: { rule: 'PathPrefix("/members/")', service: SERVICE, middlewares: [session] }
    old: { rule: 'PathPrefix("/old/")', service: SERVICE, middlewares: [rewrite] }
    gone: { rule: 'PathPrefix("/gone")', service: noop@internal }
    other: { rule: 'PathPrefix("/other/")', service: other }
    site: { rule: 'PathPrefix("/")', service: SERVICE }
  services:
    origin: { loadBalancer: { servers: [{ url: "http://ORIGIN" }] } }
    other: { loadBalancer: { servers: [{ url: "http://OTHER" }] } }
`

func startTraefikSite(b accessBed) *testbed.Process {
	service, files := "origin", []string(nil)
	if b.next != "" {
		service, files = "app@file", b.steps("Traefik")
	}
	return testbed.StartTraefik(b.t, b.addr, append(files, b.fill(traefikAccessSite, "SERVICE", service, "PASSWORDS", b.file("passwords", passwords)))...)
}

const haproxyAccessSite = `global
	maxconn 200
defaults
	mode http
	timeout connect 5s
	timeout client 1m
	timeout server 1m
userlist staff
	user ann insecure-password secret
frontend site
	bind ADDR
	option forwardfor
	http-request set-header X-Real-IP %[src]
	http-request deny if { path_beg /admin } !{ src STAFF }
	http-request auth if { path_beg /private/ } !{ src STAFF } !{ http_auth(staff) }
	http-request redirect location /login if { path_beg /members/ } !{ req.cook(session) ann }
	http-request return status 410 if { path /gone }
	http-request replace-path ^/old/(.*) /new/\1
	use_backend other if { path_beg /other/ }
	default_backend app
backend other
	server other OTHER
backend app
SERVERS
`

func startHAProxySite(b accessBed) *testbed.Process {
	servers := "server app " + b.origin
	if b.next != "" {
		servers = b.steps("HAProxy")[0]
	}
	config := b.file("haproxy.cfg", b.fill(haproxyAccessSite, "SERVERS", servers))
	return testbed.Start(b.t, testbed.Command{Path: testbed.Program(b.t, "haproxy"), Args: []string{"-db", "-f", config}, Listens: []string{b.addr}})
}

const apacheAccessSite = `
ServerName example.com
Listen ADDR
PidFile apache.pid
ErrorLog error.log
ThreadsPerChild 50
ProxyTimeout 5
AllowEncodedSlashes NoDecode
ProxyPreserveHost On
RewriteEngine On
RewriteRule ^/gone - [G]
RewriteRule ^/old/(.*) http://ORIGIN/new/$1 [P]
<Location /admin>
	Require ip STAFF
</Location>
<Location /private/>
	AuthType Basic
	AuthName staff
	AuthUserFile PASSWORDS
	Require ip STAFF
	Require valid-user
</Location>
<Proxy http://ORIGIN/internal/*>
	Require all denied
</Proxy>
ProxyPass /other/ http://OTHER/
ProxyPass / http://ORIGIN/ nocanon
ProxyPassReverse / http://ORIGIN/
`

func startApacheSite(b accessBed) *testbed.Process {
	var modules strings.Builder
	for name := range strings.FieldsSeq("mpm_event authn_core authn_file authz_core authz_host authz_user auth_basic rewrite " +
		"proxy proxy_http proxy_balancer lbmethod_byrequests slotmem_shm") {
		fmt.Fprintf(&modules, "LoadModule %s_module /usr/lib/apache2/modules/mod_%[1]s.so\n", name)
	}
	file := b.file("passwords", passwords)
	site := b.fill(apacheAccessSite, "PASSWORDS", file)
	if b.next != "" {
		site = b.steps("Apache")[0] + strings.ReplaceAll(site, "http://"+b.origin, "balancer://app")
	}
	// Started by root, Apache reads this file as another user.
	for _, path := range []string{file, filepath.Dir(file), filepath.Dir(filepath.Dir(file))} {
		if err := os.Chmod(path, 0o755); err != nil {
			b.t.Fatal(err)
		}
	}
	config := b.file("apache.conf", modules.String()+"User nobody\nGroup nogroup\nDefaultRuntimeDir .\n"+site)
	apache := testbed.Start(b.t, testbed.Command{
		Path: testbed.Program(b.t, "apache2"), Args: []string{"-DNO_DETACH", "-d", filepath.Dir(config), "-f", config}, Listens: []string{b.addr},
	})
	b.t.Cleanup(func() { _ = apache.Stop() }) // a kill would leave its workers
	return apache
}

const envoyAccessRoutes = `- match: { prefix: /admin }
  route: { cluster: origin }
  typed_per_filter_config:
    rbac:
      "@type": type.googleapis.com/envoy.extensions.filters.http.rbac.v3.RBACPerRoute
      rbac: { rules: { policies: { staff: { permissions: [{ any: true }], principals: [{ direct_remote_ip: { address_prefix: STAFF, prefix_len: 32 } }] } } } }
- { match: { prefix: /members/, headers: [{ name: cookie, present_match: false }] }, redirect: { path_redirect: /login, response_code: FOUND } }
- { match: { prefix: /gone }, direct_response: { status: 410 } }
- { match: { prefix: /old/ }, route: { cluster: origin, prefix_rewrite: /new/ } }
- { match: { prefix: /other/ }, route: { cluster: other } }
`

const envoyRBAC = `- { name: rbac, typed_config: { "@type": type.googleapis.com/envoy.extensions.filters.http.rbac.v3.RBAC } }` + "\n"

// envoyPlainSite has Envoy's defaults, but for the timeout that would cut a download.
const envoyPlainSite = `static_resources:
  listeners:
    - address: ADDR
      filter_chains:
        - filters:
            - name: site
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: site
                route_config:
                  virtual_hosts:
                    - name: site
                      domains: ["*"]
                      routes:
                        - match: { prefix: /, grpc: {} }
                          route: { cluster: origin }
                        - match: { prefix: / }
                          route: { cluster: origin, timeout: 0s }
                http_filters:
                  - name: envoy.filters.http.router
                    typed_config: { "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router }
  clusters:
    ORIGIN
`

func startEnvoySite(b accessBed, kind testbed.Kind) *testbed.Process {
	address := func(addr string) string {
		return "{ socket_address: { address: " + strings.Replace(addr, ":", ", port_value: ", 1) + " } }"
	}
	cluster := func(name, addr string) string {
		return fmt.Sprintf("- { name: %s, load_assignment: { cluster_name: %[1]s, endpoints: [{ lb_endpoints: [{ endpoint: { address: %s } }] }] } }", name, address(addr))
	}
	config := b.fill(envoyPlainSite, "ADDR", address(b.addr), "ORIGIN", cluster("origin", b.origin))
	if b.next != "" {
		config = testbed.EnvoyConfigOf(b.t, kind, testbed.EnvoyAddrs{Listen: b.addr, Origin: b.origin, Guard: b.next})
	}
	// The site's own lines go after whatever ccguard has put first.
	for before, lines := range map[string]string{"- match: { prefix: /, grpc: {} }": b.fill(envoyAccessRoutes), "- name: envoy.filters.http.router": envoyRBAC} {
		line := regexp.MustCompile(`(?m)^( *)` + regexp.QuoteMeta(before)).FindStringSubmatch(config)
		config = strings.Replace(config, before, strings.ReplaceAll(lines, "\n", "\n"+line[1])+before, 1)
	}
	return testbed.StartEnvoy(b.t, testbed.InsertYAML(b.t, config, "clusters", cluster("other", b.other)), b.addr)
}
