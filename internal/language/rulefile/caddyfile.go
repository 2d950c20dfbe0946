package rulefile

import (
	"slices"

	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"

	"github.com/ccguard/ccguard/internal/language/config"
)

const directiveUsage = "write `ccguard` alone, `ccguard [<matcher>] <rate>`, `ccguard [<matcher>] <policy name>`, or `ccguard [<matcher>] {` with policy lines below it"

// Directive is a `ccguard` directive of a Caddy site. It has a PolicyName or an Inline policy.
type Directive struct {
	PolicyName  string
	Inline      *config.Policy
	ErrorRoutes bool
	Pos         config.Pos
}

// ParseGlobal parses and validates the `ccguard { … }` option of a Caddyfile.
func ParseGlobal(d *caddyfile.Dispenser) (*config.Config, error) {
	head, err := readSegment(d)
	if err != nil {
		return nil, err
	}
	if len(head.args) > 0 || !head.opens {
		return nil, fail(head.pos, "among the global options, `ccguard` takes a block and nothing else; a rate or a policy's name goes in a site block")
	}
	return parseConfig(head.block)
}

// ParseDirective parses and validates a directive from which the matcher has been taken.
func ParseDirective(d *caddyfile.Dispenser) (Directive, error) {
	head, err := readSegment(d)
	if err != nil {
		return Directive{}, err
	}
	p, directive, allowed := newParser().enter(head), Directive{Pos: head.pos}, directiveScope
	policy := &config.Policy{Pos: head.pos}
	switch {
	case len(head.args) > 1:
		return Directive{}, fail(head.pos, "`ccguard` has too many values; %s", directiveUsage)
	case len(head.args) == 0:
		if !slices.ContainsFunc(head.block, func(l line) bool { return l.word != "error_routes" }) {
			policy.Protect = new(config.Protect)
		}
		allowed.forms = slices.Concat(policyScope.forms, directiveScope.forms)
	case config.CheckName(head.args[0]) == nil:
		directive.PolicyName = head.args[0]
	default:
		rate, err := config.ParseRate(head.args[0])
		if err != nil {
			return Directive{}, head.blame(err)
		}
		policy.Rules = config.RateAlone(rate).Rules
	}
	err = p.each(allowed, head.block, func(l line) error {
		if l.word == "error_routes" {
			directive.ErrorRoutes = true
			return nil
		}
		return p.policyLine(policy, l)
	})
	if err != nil || directive.PolicyName != "" {
		return directive, err
	}
	directive.Inline = policy
	return directive, p.locate(policy.Validate())
}

// readSegment reads all of d, which Caddy has cut to one line and its block.
func readSegment(d *caddyfile.Dispenser) (line, error) {
	var tokens []caddyfile.Token
	for d.Reset(); d.Next(); {
		tokens = append(tokens, d.Token())
	}
	lines, err := readLines(tokens)
	if err != nil {
		return line{}, err
	}
	if len(lines) != 1 {
		return line{}, d.Err("expected one line, with or without a block")
	}
	return lines[0], nil
}
