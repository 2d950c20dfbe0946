package crawler

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/ccguard/ccguard/internal/requests/key"
)

// Set is a set of search engines.
type Set uint8

// Any stands for every engine in a `crawler` line.
const Any = "*"

type searchEngine struct {
	name string
	// agents are what its crawlers have in User-Agent. The first also names it.
	agents []string
	// domains hold the host names of its crawlers.
	domains []string
	// networks are where they have been seen. Those addresses are only looked
	// up sooner than others, so a stale entry does no harm.
	networks []key.Key
}

var engines = [...]searchEngine{
	{
		// Not googleusercontent.com, under which anybody can rent a machine.
		"google", []string{"Googlebot", "Google-InspectionTool"}, []string{"googlebot.com", "google.com"},
		networks("66.249.64.0/19 192.178.4.0/22 2001:4860:4801::/48"),
	},
	{
		"bing", []string{"bingbot"}, []string{"search.msn.com"},
		networks("157.55.39.0/24 207.46.13.0/24 40.77.0.0/16 52.167.144.0/24 13.66.139.0/24"),
	},
	{"apple", []string{"Applebot"}, []string{"applebot.apple.com"}, networks("17.0.0.0/8")},
	{
		"yandex", []string{"YandexBot", "yandex.com/bots"}, []string{"yandex.ru", "yandex.net", "yandex.com"},
		networks("5.255.192.0/18 77.88.0.0/18 87.250.224.0/19 95.108.128.0/17 213.180.192.0/19 2a02:6b8::/32"),
	},
	{
		"baidu", []string{"Baiduspider"}, []string{"baidu.com", "baidu.jp"},
		networks("116.179.32.0/21 220.181.108.0/24 123.125.71.0/24 180.76.15.0/24"),
	},
}

func networks(list string) (all []key.Key) {
	for word := range strings.FieldsSeq(list) {
		all = append(all, key.FromPrefix(netip.MustParsePrefix(word)))
	}
	return all
}

func where(holds func(*searchEngine) bool) (s Set) {
	for i := range engines {
		if holds(&engines[i]) {
			s |= 1 << i
		}
	}
	return s
}

// Named returns the engines of a `crawler` line.
func Named(names ...string) (all Set, err error) {
	for _, name := range names {
		s := where(func(e *searchEngine) bool {
			return name == Any || strings.EqualFold(name, e.name) || strings.EqualFold(name, e.agents[0])
		})
		if all |= s; s == 0 {
			return 0, fmt.Errorf("%.60q cannot be verified; write google, bing, apple, yandex or baidu, or use `listed client_ip` with its published addresses", name)
		}
	}
	return all, nil
}

// maxAgent is twice the length of the longest crawler's User-Agent.
const maxAgent = 512

// claimedBy returns the engines that a User-Agent names.
func claimedBy(agent string) Set {
	if len(agent) > maxAgent {
		return 0
	}
	return where(func(e *searchEngine) bool {
		return slices.ContainsFunc(e.agents, func(token string) bool { return strings.Contains(agent, token) })
	})
}

// owning returns the engine in whose domains a host name is, if any.
func owning(host string) Set {
	host = strings.ToLower(strings.TrimSuffix(host, "."))
	return where(func(e *searchEngine) bool {
		return slices.ContainsFunc(e.domains, func(domain string) bool { return strings.HasSuffix(host, "."+domain) })
	})
}

func inKnownNetwork(address key.Key) bool {
	return where(func(e *searchEngine) bool {
		return slices.ContainsFunc(e.networks, func(network key.Key) bool { return network.Contains(address) })
	}) != 0
}
