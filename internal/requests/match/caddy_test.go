package match_test

import (
	"context"
	"flag"
	"maps"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"pgregory.net/rapid"

	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/requests/match"
	"github.com/ccguard/ccguard/internal/requests/request"
)

// TestMain seeds the property tests. The command line may still override it.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "400", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

// joined draws up to n pieces and strings them together. Few pieces make
// patterns and requests meet often.
func joined(n int, pieces ...string) *rapid.Generator[string] {
	return rapid.Map(rapid.SliceOfN(rapid.SampledFrom(pieces), 0, n), func(s []string) string { return strings.Join(s, "") })
}

func some[T any](g *rapid.Generator[T]) *rapid.Generator[[]T] { return rapid.SliceOfN(g, 1, 2) }

var (
	paths        = joined(6, "/", "/", "a", "A", "b", ".", "..", "/../", "%2F", "%2f", "%61", "%2e", "%25", "%40", "@", "É", "%C3%89", "\u212a", "%ff", "[", "#")
	pathPatterns = joined(5, "/", "/", "a", "A", "b", "*", "*", ".", "//", "?", "[ab]", `\[`, "%2F", "%*", "%40", "%", "@", "é", "k")
	pathRegexps  = rapid.SampledFrom([]string{"^/a", "^/A/?$", `\.$`, "//", "%", "a/b", "É", "^/$"})
	// Caddy takes a final dot for part of the name. To ccguard, as to most origins, it is the same host.
	hostNames = joined(5, "a", "A", "b", ".", ".", ":80", ":", "[", "]", "::1", "xn--9ca").Filter(func(host string) bool {
		return !strings.Contains(strings.NewReplacer("]", ":").Replace(host)+":", ".:")
	})
	hostPatterns  = joined(3, "a", "A", "b", ".", "*", "*.", "::1", "é")
	methods       = rapid.SampledFrom([]string{"GET", "POST", "get"})
	escapeOrStray = regexp.MustCompile(`%[[:xdigit:]]{2}|[%;]`)
	queries       = joined(6, "a=", "b=", "a", "1", "2", "&", "&", "=", "+", "%20", "%61", "%", ";")
	queryTexts    = rapid.SampledFrom([]string{"a", "b", "1", "2", "", "*", " ", "1*"})
	headerNames   = rapid.SampledFrom([]string{"X-A", "x-a", "X-B", "host"})
	lines         = joined(4, "a", "b", "A", ",", " ")
	linePatterns  = joined(3, "a", "b", "*", "*", ",")
	lineRegexps   = rapid.SampledFrom([]string{"^a$", "^a", "b$", "^$", "a.*b", `\Aa,b\z`, "^(a|b)+$", "(?i)^a$|^b", `\ba\b`, "(?m)^b$", "^[^,]b"})
	addresses     = rapid.Map(rapid.SampledFrom([]string{"192.0.2.1", "192.0.2.200", "10.0.0.1", "2001:db8::1", "::1"}), netip.MustParseAddr)
	networks      = rapid.Map(rapid.SampledFrom([]string{"192.0.2.0/25", "192.0.2.200/32", "0.0.0.0/0", "2001:db8::/32", "::/0"}), netip.MustParsePrefix)
)

// conditions add one kind of condition to a block.
var conditions = map[string]func(*rapid.T, *config.Match){
	"path": func(t *rapid.T, m *config.Match) {
		m.Path = some(rapid.OneOf(pathPatterns, rapid.Map(pathPatterns, func(p string) string { return "/" + p }))).Draw(t, "path")
	},
	"path_regexp": func(t *rapid.T, m *config.Match) { m.PathRegexp = pathRegexps.Draw(t, "path_regexp") },
	"method":      func(t *rapid.T, m *config.Match) { m.Method = some(methods).Draw(t, "method") },
	"host": func(t *rapid.T, m *config.Match) {
		m.Host = []string{strings.TrimRight(hostPatterns.Draw(t, "host"), ".")}
	},
	"client_ip": func(t *rapid.T, m *config.Match) { m.ClientIP = some(networks).Draw(t, "client_ip") },
	"query": func(t *rapid.T, m *config.Match) {
		m.Query = rapid.MapOfN(queryTexts, some(queryTexts), 0, 2).Draw(t, "query")
	},
	"header": func(t *rapid.T, m *config.Match) {
		values := rapid.OneOf(some(linePatterns), rapid.SampledFrom([][]string{nil, {}}))
		m.Header = rapid.MapOfN(headerNames, values, 1, 2).Draw(t, "header")
	},
	"header_regexp": func(t *rapid.T, m *config.Match) {
		m.HeaderRegexp = rapid.MapOfN(headerNames, lineRegexps, 1, 2).Draw(t, "header_regexp")
	},
}

func drawBlocks(t *rapid.T, depth int) []config.Match {
	blocks := make([]config.Match, rapid.IntRange(1, 2).Draw(t, "blocks"))
	for i := range blocks {
		for _, kind := range some(rapid.SampledFrom(slices.Sorted(maps.Keys(conditions)))).Draw(t, "kinds") {
			conditions[kind](t, &blocks[i])
		}
		if depth > 0 && rapid.Bool().Draw(t, "not") {
			blocks[i].Not = drawBlocks(t, depth-1)
		}
	}
	return blocks
}

// caddySets returns Caddy's own matchers for the blocks.
func caddySets(t *rapid.T, blocks []config.Match) (sets caddyhttp.MatcherSets) {
	for _, m := range blocks {
		var set caddyhttp.MatcherSet
		add := func(present bool, matcher caddyhttp.RequestMatcherWithError) {
			if !present {
				return
			}
			if p, ok := matcher.(caddy.Provisioner); ok {
				if err := p.Provision(caddy.Context{}); err != nil {
					t.Fatal(err)
				}
			}
			set = append(set, matcher)
		}
		add(m.Path != nil, caddyhttp.MatchPath(slices.Clone(m.Path)))
		add(m.PathRegexp != "", &caddyhttp.MatchPathRE{MatchRegexp: caddyhttp.MatchRegexp{Pattern: m.PathRegexp}})
		add(m.Method != nil, caddyhttp.MatchMethod(slices.Clone(m.Method)))
		add(m.Host != nil, caddyhttp.MatchHost(slices.Clone(m.Host)))
		add(m.Query != nil, caddyhttp.MatchQuery(m.Query))
		add(m.Header != nil, caddyhttp.MatchHeader(m.Header))
		for name, pattern := range m.HeaderRegexp {
			add(true, caddyhttp.MatchHeaderRE{name: {Pattern: pattern}})
		}
		var ranges []string
		for _, p := range m.ClientIP {
			ranges = append(ranges, p.String())
		}
		add(ranges != nil, &caddyhttp.MatchClientIP{Ranges: ranges})
		if m.Not != nil {
			set = append(set, caddyhttp.MatchNot{MatcherSets: caddySets(t, m.Not)})
		}
		sets = append(sets, set)
	}
	return sets
}

func caddyMatches(t *rapid.T, sets caddyhttp.MatcherSets, r *http.Request, client netip.Addr) bool {
	ctx := context.WithValue(context.Background(), caddy.ReplacerCtxKey, caddy.NewEmptyReplacer())
	ctx = context.WithValue(ctx, caddyhttp.VarsCtxKey, map[string]any{caddyhttp.ClientIPVarKey: client.String()})
	fits, err := sets.AnyMatchWithError(r.WithContext(ctx))
	if err != nil {
		t.Fatal(err)
	}
	return fits
}

// agreeWithCaddy tries requests on the blocks, parsed and raw, and returns how many fitted.
func agreeWithCaddy(t *rapid.T, blocks []config.Match) (fitted int) {
	set, err := match.Compile(blocks, nil)
	if err != nil {
		t.Fatal(err)
	}
	sets := caddySets(t, blocks)
	for range 6 {
		target := "/" + paths.Draw(t, "path") + "?" + queries.Draw(t, "query")
		u, err := url.ParseRequestURI(target)
		if err != nil {
			t.Fatal(err)
		}
		header := rapid.MapOf(rapid.SampledFrom([]string{"X-A", "X-B"}), some(lines)).Draw(t, "headers")
		raw := request.Request{Method: methods.Draw(t, "method"), Host: hostNames.Draw(t, "host"), Target: target, Headers: header}
		parsed := raw
		parsed.URL, parsed.Target = u, ""
		// Caddy is shown stray characters escaped, since one bad pair fails its whole match.
		tidy := *u
		tidy.RawQuery = escapeOrStray.ReplaceAllStringFunc(u.RawQuery, func(s string) string {
			if len(s) == 1 {
				return url.QueryEscape(s)
			}
			return s
		})
		client := addresses.Draw(t, "client")
		want := caddyMatches(t, sets, &http.Request{Method: raw.Method, Host: raw.Host, URL: &tidy, Header: header}, client)
		if fromRaw, fromParsed := set.Matches(&raw, client), set.Matches(&parsed, client); fromRaw != want || fromParsed != want {
			t.Fatalf("%+v on %q: raw %v, parsed %v, Caddy %v", blocks, target, fromRaw, fromParsed, want)
		}
		if want {
			fitted++
		}
	}
	return fitted
}

func TestEachMatcherAgreesWithCaddy(t *testing.T) {
	for name, add := range conditions {
		t.Run(name, func(t *testing.T) {
			fitted := 0
			rapid.Check(t, func(t *rapid.T) {
				blocks := make([]config.Match, 1)
				add(t, &blocks[0])
				fitted += agreeWithCaddy(t, blocks)
			})
			if fitted < 50 {
				t.Errorf("only %d requests fitted, too few to show anything", fitted)
			}
		})
	}
}

func TestBlocksCombineAsInCaddy(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) { agreeWithCaddy(t, drawBlocks(t, 2)) })
}

// Patterns and paths made for each other reach corners that independent ones miss.
func TestPathPatternsAgreeWithCaddyOnPathsThatNearlyFit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		blocks := []config.Match{{Path: []string{"/" + pathPatterns.Draw(t, "pattern")}}}
		set, err := match.Compile(blocks, nil)
		if err != nil {
			t.Fatal(err)
		}
		sets := caddySets(t, blocks)
		for range 10 {
			filler := paths.Draw(t, "filler")
			target := strings.NewReplacer("%*", filler, "*", filler, "?", "b", "[ab]", "%41", `\[`, "[", "%2F", "%2f", "%40", "%40", "%", "%25").Replace(blocks[0].Path[0])
			target += joined(1, "/", "/.", "/b/..", "a").Draw(t, "tail")
			u, err := url.ParseRequestURI(target)
			if err != nil {
				t.Fatal(err)
			}
			if want := caddyMatches(t, sets, &http.Request{URL: u}, netip.Addr{}); set.Matches(&request.Request{Target: target}, netip.Addr{}) != want {
				t.Fatalf("%q on %q: Caddy says %v", blocks[0].Path, target, want)
			}
		}
	})
}

func TestAJoinedHeaderFitsIfCaddyWouldMatchAnyCutOfIt(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		blocks := []config.Match{{Header: map[string][]string{"X-A": {linePatterns.Draw(t, "pattern")}}}}
		if rapid.Bool().Draw(t, "regexp") {
			blocks[0] = config.Match{HeaderRegexp: map[string]string{"X-A": lineRegexps.Draw(t, "pattern")}}
		}
		set, err := match.Compile(blocks, nil)
		if err != nil {
			t.Fatal(err)
		}
		sent := rapid.SliceOfN(lines, 1, 3).Draw(t, "lines")
		pieces := strings.Split(strings.Join(sent, ","), ",")
		var cuts []string
		for from := range pieces {
			for to := from; to < len(pieces); to++ {
				cuts = append(cuts, strings.Join(pieces[from:to+1], ","))
			}
		}
		want := caddyMatches(t, caddySets(t, blocks), &http.Request{Header: http.Header{"X-A": cuts}}, netip.Addr{})
		for _, received := range [][]string{sent, {strings.Join(sent, ",")}} {
			r := request.Request{Headers: http.Header{"X-A": received}, JoinedHeaders: true}
			if set.Matches(&r, netip.Addr{}) != want {
				t.Fatalf("%+v on %q: want %v", blocks, received, want)
			}
		}
	})
}
