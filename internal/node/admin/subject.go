package admin

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ccguard/ccguard/internal/requests/key"
	"github.com/ccguard/ccguard/internal/requests/request"
)

// A subject is the client that an order is about.
type subject struct {
	key key.Key
	// keyer made the key from values. It is nil if the key was written out, or is a network.
	keyer *request.Keyer
	// values are what it made the key from. No answer repeats them.
	values []string
}

// subjectOf reads an order's key, or its rule and values.
func (b Backend) subjectOf(o Order) (subject, error) {
	switch {
	case o.Rule == "" && len(o.Values) > 0:
		return subject{}, errors.New("values need the rule whose key they are for")
	case o.Rule == "":
		k, err := key.Parse(strings.TrimSpace(o.Key))
		return subject{key: b.Engine.DigestKey().Decrypt(k)}, err
	case o.Key != "":
		return subject{}, errors.New("name the client by a key, or by a rule and values, but not by both")
	}
	keyer, err := b.keyer(o.Policy, o.Rule)
	if err != nil {
		return subject{}, err
	}
	k, err := keyer.KeyOf(o.Values)
	if err != nil {
		return subject{}, fmt.Errorf("rule %s: %w", o.Rule, err)
	}
	if _, network := k.Bits(); network {
		return subject{key: k}, nil
	}
	return subject{k, keyer, o.Values}, nil
}

// shown returns a key as answers have it, and as orders name it.
func (b Backend) shown(k key.Key) key.Key { return b.Engine.DigestKey().Encrypt(k) }

// keyer returns that of the rule of a name in a policy or, for "", in any.
func (b Backend) keyer(policy, rule string) (found *request.Keyer, err error) {
	policies, err := b.policies(policy)
	if err != nil {
		return nil, err
	}
	var loaded []string
	for _, p := range policies {
		for _, member := range p.Members {
			switch keyer := member.Keyer(rule); {
			case keyer == nil:
			case found != nil && !found.Equal(*keyer):
				return nil, fmt.Errorf("several rules are named %s, and their keys differ; name the policy too", rule)
			default:
				found = keyer
			}
			for _, r := range member.Config().Rules {
				loaded = append(loaded, r.Name)
			}
		}
	}
	if found == nil {
		return nil, fmt.Errorf("%w: %.64q; loaded: %s", errNoRule, rule, someNames(slices.Compact(slices.Sorted(slices.Values(loaded)))))
	}
	return found, nil
}

// checkBannable returns why the subject cannot be banned, if it cannot.
func (s subject) checkBannable() error {
	switch _, network := s.key.Bits(); {
	case s.keyer != nil && !s.keyer.IdentifiesClient():
		return fmt.Errorf("a key of %v does not identify one client, so it cannot be banned", s.keyer)
	case s.keyer == nil && !network:
		return errors.New("that is not an address or a CIDR; name any other client by a rule and the values of its key")
	}
	return nil
}
