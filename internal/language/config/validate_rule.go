package config

import (
	"cmp"
	"slices"
	"strings"

	"github.com/ccguard/ccguard/internal/requests/request"
)

const algorithmList = "sliding_window, sliding_log, token_bucket, leaky_bucket, sketch or distinct"

func (r *Rule) validate(placeholders bool) error {
	return cmp.Or(
		choice("action", r.Action, ActionReject, ActionChallenge),
		choice("when", r.When, WhenUnderAttack),
		optional("adaptive", r.Adaptive, 1, 100),
		validateMatches("match", r.Match, placeholders),
		r.validateKey(placeholders),
		r.validateOptions(),
		r.validateAlgorithm(placeholders),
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

// validateOptions refuses the options of other algorithms, which only JSON and Go can express.
func (r *Rule) validateOptions() error {
	for _, option := range []struct {
		name  string
		set   bool
		owner Algorithm
	}{
		{"buckets", r.Buckets != 0, SlidingWindow},
		{"burst", r.Burst != 0, TokenBucket},
		{"queue", r.Queue != 0, LeakyBucket},
		{"size", r.Size != 0, Sketch},
		{"part", r.Part != "", Distinct},
	} {
		if option.set && r.Algorithm != option.owner {
			return fault(option.name, "%s belongs to %s alone; remove it or change the algorithm", option.name, option.owner)
		}
	}
	return nil
}

func (r *Rule) validateAlgorithm(placeholders bool) error {
	name := string(r.Algorithm)
	switch r.Algorithm {
	case SlidingWindow:
		err := cmp.Or(r.Rate.validate(name, MaxCount), optional("buckets", r.Buckets, minBuckets, maxBuckets))
		if most := int(r.Rate.Window / minBucket); err == nil && r.Buckets > most {
			return fault("buckets", "a bucket must last at least %v; use at most %d for this window", minBucket, most)
		}
		return err
	case TokenBucket:
		return cmp.Or(r.Rate.validate(name, MaxCount), optional("burst", r.Burst, 1, MaxCount))
	case LeakyBucket:
		return cmp.Or(r.Rate.validate(name, MaxCount), optional("queue", r.Queue, minQueue, maxQueue))
	case Sketch:
		return cmp.Or(r.Rate.validate(name, MaxCount), optional("size", r.Size, minSketch, maxSketch))
	case SlidingLog:
		if r.Rate.Count > MaxExactCount {
			return fault(name, "sliding_log keeps a time for each request, so its count is at most %d; use sliding_window for more", MaxExactCount)
		}
		return r.Rate.validate(name, MaxExactCount)
	case Distinct:
		return cmp.Or(r.Rate.validate(name, MaxExactCount), validateValuePart(name, r.Part, placeholders))
	case "":
		return r.validateUncounted()
	}
	return fault("", "%.60q is not an algorithm; write %s", name, algorithmList)
}

func (r *Rule) validateUncounted() error {
	switch {
	case r.Action != ActionChallenge || r.Rate != Rate{}:
		return fault("", "it has no algorithm; add a line such as `sliding_window 100/1m` (%s)", algorithmList)
	case len(r.CountStatus) > 0:
		return fault("count_status", "count_status needs a limit to count toward; add a line such as `sliding_window 10/1m`")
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
	if len(r.CountStatus) > 0 && r.Algorithm == LeakyBucket {
		return fault("count_status", "leaky_bucket holds a request before its status is known; remove count_status, or use sliding_window or token_bucket")
	}
	return nil
}

func (r *Rule) validateBan() error {
	switch {
	case r.Ban == nil:
		return nil
	case r.Algorithm == Sketch:
		return fault("ban", "a sketch may over-count, so it must not ban; remove ban, or use sliding_window")
	case len(r.Key) > 0 && !slices.ContainsFunc(r.Key, namesOneClient):
		return fault("ban", "many clients share the key `%s`, and a ban would lock them all out; remove ban, or add client_ip to the key", strings.Join(r.Key, " "))
	}
	return cmp.Or(
		between("ban", "ban", r.Ban.Duration, minTerm, maxTerm),
		optional("after", r.Ban.After, 1, maxStrikes),
		optional("max", r.Ban.Max, r.Ban.Duration, maxTerm),
	)
}

func namesOneClient(part string) bool {
	return !slices.Contains([]string{"global", "host", "path", "method", "fingerprint"}, part)
}
