package rulefile

import (
	"math"
	"strings"
)

// form is the shape of one kind of line.
type form struct {
	// usage starts with the line's word, and is what errors show.
	usage    string
	min, max int // arguments
	traits   trait
}

type trait uint8

const (
	repeats trait = 1 << iota
	mayOpen
	mustOpen
	algorithm // a rule has one such line

	many = math.MaxInt
)

func (f form) word() string {
	word, _, _ := strings.Cut(f.usage, " ")
	return word
}

// scope is the lines that one kind of block may hold.
type scope struct {
	// where completes the sentence "It belongs …".
	where string
	forms []form
}

var (
	globalScope = scope{"at the top level of a rule file, or in the Caddyfile's global `ccguard` block", []form{
		{"memory <size>", 1, 1, 0},
		{"ext_authz <address> [{ … }]", 1, 1, mayOpen},
		{"forward_auth <address>", 1, 1, 0},
		{"admin <address>|off [{ … }]", 1, 1, mayOpen},
		{"trusted_proxies <cidr>|private_ranges… [{ … }]", 1, many, mayOpen | repeats},
		{"trusted_proxies_file <path> [{ … }]", 1, 1, mayOpen | repeats},
		{"client_ip_header <name>", 1, 1, 0},
		{"resolver <address>|off", 1, 1, 0},
		{"geo_db <path>…", 1, many, repeats},
		{"ja4_header <name>", 1, 1, 0},
		{"redis <url> [{ … }]", 1, 1, mayOpen},
		{"notify <url> [{ … }]", 1, 1, mayOpen | repeats},
		{"state_dir <path>", 1, 1, 0},
		{"secret <value>", 1, 1, 0},
		{"policy <name> { … }", 1, 1, mustOpen | repeats},
	}}
	extAuthzScope = scope{"in the block of `ext_authz`", []form{{"tls <cert> <key> [<client ca>]", 2, 3, 0}}}
	proxiesScope  = scope{"in the block of `trusted_proxies`", []form{{"header <name>", 1, 1, 0}}}
	notifyScope   = scope{"in the block of `notify`", []form{{"format json|slack|discord", 1, 1, 0}}}
	adminScope    = scope{"in the block of `admin`", []form{{"token <value>", 1, 1, 0}}}
	redisScope    = scope{"in the block of `redis`", []form{
		{"sync async|strict", 1, 1, 0},
		{"timeout <duration>", 1, 1, 0},
		{"on_error local|reject", 1, 1, 0},
		{"prefix <text>", 1, 1, 0},
	}}

	policyScope = scope{"in a `policy` block, or in the block of a `ccguard` directive that gives no rate or name", []form{
		{"allow <cidr>…", 1, many, repeats},
		{"deny <cidr>…", 1, many, repeats},
		{"allow_file <path>", 1, 1, repeats},
		{"deny_file <path>", 1, 1, repeats},
		{"skip { … }", 0, 0, mustOpen | repeats},
		{"rule <name> { … }", 1, 1, mustOpen | repeats},
		{"protect [{ … }]", 0, 0, mayOpen | repeats},
		{"shadow", 0, 0, 0},
		{"quota_headers draft10|legacy", 1, 1, 0},
		{"refusal_page <path>", 1, 1, 0},
		{"cors <origin>…|*", 1, many, repeats},
		{"challenge { … }", 0, 0, mustOpen},
		{"under_attack { … }", 0, 0, mustOpen},
	}}
	directiveScope = scope{"in the block of a `ccguard` directive in a Caddy site", []form{{"error_routes", 0, 0, 0}}}
	challengeScope = scope{"in a `challenge` block", []form{
		{"difficulty <bits>", 1, 1, 0},
		{"pass_ttl <duration>", 1, 1, 0},
		{"per_pass <rate>", 1, 1, 0},
		{"domain <domain>", 1, 1, 0},
	}}
	protectScope = scope{"in a `protect` block", []form{
		{"session <part>…", 1, many, repeats},
		{"reserve <percent> { … }", 1, 1, mustOpen | repeats},
		{"max_concurrency <n>", 1, 1, 0},
		{"queue <duration>", 1, 1, 0},
		{"shadow", 0, 0, 0},
	}}
	attackScope = scope{"in an `under_attack` block", []form{
		{"requests <rate>", 1, 1, 0},
		{"clients <rate>", 1, 1, 0},
		{"latency <duration>", 1, 1, 0},
		{"errors <percent>", 1, 1, 0},
		{"cpu <percent>", 1, 1, 0},
		{"calm <duration>", 1, 1, 0},
	}}

	ruleScope = scope{"in a `rule` block", []form{
		{"match { … }", 0, 0, mustOpen | repeats},
		{"key <part>…", 1, many, 0},
		{"prefix <v4 bits> <v6 bits>", 2, 2, 0},
		{"sliding_window <rate> [{ … }]", 1, 1, algorithm | mayOpen},
		{"sliding_log <rate>", 1, 1, algorithm},
		{"token_bucket <rate> [{ … }]", 1, 1, algorithm | mayOpen},
		{"leaky_bucket <rate> [{ … }]", 1, 1, algorithm | mayOpen},
		{"sketch <rate> [{ … }]", 1, 1, algorithm | mayOpen},
		{"distinct <rate> <part>", 2, 2, algorithm},
		{"concurrency <n>", 1, 1, algorithm},
		{"quota <count>/hour|day|month [{ … }]", 1, 1, algorithm | mayOpen},
		{"cost <n> [{ … }]", 1, 1, mayOpen | repeats},
		{"count_status <code>|4xx…", 1, many, 0},
		{"action reject|challenge|deny", 1, 1, 0},
		{"ban <duration> [{ … }]", 1, 1, mayOpen},
		{"when under_attack", 1, 1, 0},
		{"adaptive <floor%>", 1, 1, 0},
		{"shadow", 0, 0, 0},
	}}
	windowScope = scope{"in the block of `sliding_window`", []form{{"buckets <n>", 1, 1, 0}}}
	tokenScope  = scope{"in the block of `token_bucket`", []form{{"burst <n>", 1, 1, 0}}}
	leakyScope  = scope{"in the block of `leaky_bucket`", []form{{"queue <duration>", 1, 1, 0}}}
	sketchScope = scope{"in the block of `sketch`", []form{{"size <size>", 1, 1, 0}}}
	quotaScope  = scope{"in the block of `quota`", []form{{"timezone <IANA name>", 1, 1, 0}}}
	banScope    = scope{"in the block of `ban`", []form{{"after <n>", 1, 1, 0}, {"max <duration>", 1, 1, 0}}}

	matchScope = scope{"in a `match` or `skip` block", []form{
		{"path <pattern>…", 1, many, repeats},
		{"path_regexp [<name>] <regexp>", 1, 2, repeats},
		{"method <verb>…", 1, many, repeats},
		{"host <host>…", 1, many, repeats},
		{"header <name> <value>, or header !<name>", 1, 2, repeats},
		{"header_regexp [<name>] <header> <regexp>", 2, 3, repeats},
		{"query <name>=<value>…", 1, many, repeats},
		{"client_ip <cidr>|private_ranges…", 1, many, repeats},
		{"country <code>…", 1, many, repeats},
		{"asn <number>…", 1, many, repeats},
		{"ja4 <fingerprint>…", 1, many, repeats},
		{"crawler [<name>…]", 0, many, repeats},
		{"listed <part> <file>", 2, 2, repeats},
		{"not <matcher line>, or not { … }", 0, many, mayOpen | repeats},
	}}

	scopes = []scope{
		globalScope, policyScope, ruleScope, matchScope, directiveScope, extAuthzScope, adminScope, redisScope, notifyScope,
		challengeScope, attackScope, windowScope, tokenScope, leakyScope, sketchScope, quotaScope, banScope, protectScope, proxiesScope,
	}
)

func (s scope) find(word string) (form, bool) {
	for _, f := range s.forms {
		if f.word() == word {
			return f, true
		}
	}
	return form{}, false
}
