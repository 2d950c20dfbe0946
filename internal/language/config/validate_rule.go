package config

import (
	"cmp"
	"slices"
	"strings"

	"github.com/ccguard/ccguard/internal/requests/request"
)

func (r *Rule) validate(placeholders bool) error {
	return cmp.Or(
		choice("action", r.Action, ActionReject, ActionChallenge, ActionDeny),
		choice("when", r.When, WhenUnderAttack),
		optional("adaptive", r.Adaptive, 1, 100),
		validateMatches("match", r.Match, placeholders),
		r.validateKey(placeholders),
		r.validateOptions(),
		r.validateAlgorithm(placeholders),
		r.validateCosts(placeholders),
		r.validateStatuses(),
		r.validateBan(),
	)
}

func (r *Rule) validateKey(placeholders bool) error {
	if len(r.Key) > maxKeyParts {
		return fault("key", "a key has at most %d parts; remove some", maxKeyParts)
	}
	for i, part := range r.Key {
		if _, err := parsePart("key", part, placeholders); err != nil {
			return err
		}
		if slices.Contains(r.Key[:i], part) {
			return fault("key", "the key has %.60q twice; remove one", part)
		}
	}
	if r.Prefix == nil {
		return nil
	}
	return cmp.Or(
		between("prefix", "the IPv4 prefix", r.Prefix.V4, 1, 32),
		between("prefix", "the IPv6 prefix", r.Prefix.V6, 1, 128),
	)
}

func parsePart(setting, text string, placeholders bool) (request.Kind, error) {
	part, err := request.ParsePart(text)
	switch {
	case err != nil:
		return part.Kind, fault(setting, "%v", err)
	case part.Kind == request.Placeholder && !placeholders:
		return part.Kind, fault(setting, "%.60q is a Caddy placeholder, which Envoy and replay could not fill in; move the rule into a site's `ccguard { … }` block, or use a part such as header:<name>", text)
	}
	return part.Kind, nil
}

// validateValuePart checks a part whose value is looked at, and not only keyed on.
func validateValuePart(setting, text string, placeholders bool) error {
	kind, err := parsePart(setting, text, placeholders)
	if err == nil && kind == request.Global {
		return fault(setting, "`global` has no value for %s to look at; use a part such as path, client_ip or header:<name>", setting)
	}
	return err
}

func (r *Rule) validateUncounted() error {
	switch {
	case r.Action != ActionChallenge && r.Action != ActionDeny || r.Rate != Rate{}:
		return fault("", "it has no algorithm; add a line such as `sliding_window 100/1m` (%s)", algorithmList())
	case len(r.CountStatus) > 0:
		return fault("count_status", "count_status needs a limit to count toward; add a line such as `sliding_window 10/1m`")
	case r.Action == ActionDeny && r.Ban != nil:
		return fault("ban", "ban needs a limit to be over; add a line such as `sliding_window 1/1h`")
	case r.Adaptive != 0:
		return fault("adaptive", "adaptive needs a limit to lower; add a line such as `sliding_window 100/1m`")
	}
	return nil
}

func (r *Rule) validateStatuses() error {
	for _, status := range r.CountStatus {
		if _, _, err := ParseStatus(status); err != nil {
			return fault("count_status", "%v", err)
		}
	}
	if len(r.CountStatus) > 0 && r.Algorithm.settings().holds {
		return fault("count_status", "%s holds a request before its status is known; remove count_status, or use sliding_window or token_bucket", r.Algorithm)
	}
	return nil
}

func (r *Rule) validateBan() error {
	switch {
	case r.Ban == nil:
		return nil
	case r.Algorithm.settings().overCounts:
		return fault("ban", "a %s may over-count, so it must not ban; remove ban, or use sliding_window", r.Algorithm)
	case len(r.Key) > 0 && !slices.ContainsFunc(r.Key, identifiesClient):
		return fault("ban", "many clients share the key `%s`, and a ban would lock them all out; remove ban, or add client_ip to the key", strings.Join(r.Key, " "))
	}
	return cmp.Or(
		between("ban", "ban", r.Ban.Duration, minTerm, maxTerm),
		optional("after", r.Ban.After, 1, maxStrikes),
		optional("max", r.Ban.Max, r.Ban.Duration, maxTerm),
	)
}

func identifiesClient(text string) bool {
	part, err := request.ParsePart(text)
	return err == nil && part.IdentifiesClient()
}
