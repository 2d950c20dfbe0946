// Package config is the rule language as plain data. The rule file parser, the
// Caddy JSON form and the Go API all produce these types, and the engine
// consumes them. The JSON names are a public contract.
//
// A zero field means its default, which the accessors in defaults.go supply.
package config

// Pos is where a setting was written, as "file:line". It is empty for settings
// that did not come from a rule file.
type Pos string

// Config holds the global lines and the named policies.
type Config struct {
	// Ceiling for all per-client state, over all policies. Default: 64MiB.
	Memory Size `json:"memory,omitempty"`
	// The gRPC listener that Envoy calls.
	ExtAuthz *ExtAuthz `json:"ext_authz,omitempty"`
	// The HTTP listener that Traefik's forwardAuth calls.
	ForwardAuth *ForwardAuth `json:"forward_auth,omitempty"`
	// The listener for metrics, the API and the dashboard.
	Admin *Admin `json:"admin,omitempty"`
	// Peers whose ClientIPHeader is believed.
	TrustedProxies Prefixes `json:"trusted_proxies,omitempty"`
	// Files that list more such peers.
	TrustedProxiesFiles []string `json:"trusted_proxies_files,omitempty"`
	// The header in which trusted proxies name the client. Default: X-Forwarded-For.
	ClientIPHeader string `json:"client_ip_header,omitempty"`
	// More trusted peers, each with a header of their own.
	TrustedProxyGroups []ProxyGroup `json:"trusted_proxy_groups,omitempty"`
	// The DNS server that verifies crawlers, or "off". Default: the system's.
	Resolver string `json:"resolver,omitempty"`
	// MMDB files, for the parts country and asn.
	GeoDB []string `json:"geo_db,omitempty"`
	// The header in which a proxy puts the client's TLS fingerprint, for the part ja4.
	JA4Header string `json:"ja4_header,omitempty"`
	// Shares limits and bans between nodes.
	Redis *Redis `json:"redis,omitempty"`
	// Webhooks that hear of attacks.
	Notify []Notify `json:"notify,omitempty"`
	// Folder for bans and the generated secret.
	StateDir string `json:"state_dir,omitempty"`
	// Signs challenge passes. Default: generated once.
	Secret    Secret `json:"secret,omitempty"`
	SecretPos Pos    `json:"-"`
	// The named policies.
	Policies []Policy `json:"policies,omitempty"`
}

// ExtAuthz configures the gRPC listener.
type ExtAuthz struct {
	// host:port, or unix/<path>.
	Listen string `json:"listen"`
	// PEM files of the server's certificate and key. Without them there is no TLS.
	Cert string `json:"cert,omitempty"`
	Key  string `json:"key,omitempty"`
	// PEM file of the authority that must have signed Envoy's certificate.
	ClientCA string `json:"client_ca,omitempty"`
	Pos      Pos    `json:"-"`
}

// ForwardAuth configures the HTTP listener for Traefik.
type ForwardAuth struct {
	// host:port, or unix/<path>.
	Listen string `json:"listen"`
	Pos    Pos    `json:"-"`
}

// Admin configures the listener for metrics, the API and the dashboard.
type Admin struct {
	// host:port, unix/<path>, or "off".
	Listen string `json:"listen"`
	// Required of every caller. It must be set unless Listen is loopback or a unix socket.
	Token Secret `json:"token,omitempty"`
	Pos   Pos    `json:"-"`
}

// Redis configures the store that a fleet of nodes shares.
type Redis struct {
	URL Secret `json:"url"`
	// "async" (default) or "strict".
	Sync string `json:"sync,omitempty"`
	// The longest that a request waits for Redis. Default: 50ms.
	Timeout Duration `json:"timeout,omitempty"`
	// "local" (default) or "reject".
	OnError string `json:"on_error,omitempty"`
	// Starts every key. Default: ccguard.
	Prefix string `json:"prefix,omitempty"`
	Pos    Pos    `json:"-"`
}

// SplitInline separates the policies of Caddy directives, which have an ID, from
// the rest of a configuration that was read from a whole Caddyfile.
func (c Config) SplitInline() (named *Config, inline []Policy) {
	all := c.Policies
	c.Policies = nil
	for _, p := range all {
		if p.ID == "" {
			c.Policies = append(c.Policies, p)
		} else {
			inline = append(inline, p)
		}
	}
	return &c, inline
}
