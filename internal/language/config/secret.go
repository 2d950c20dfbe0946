package config

import (
	"fmt"
	"os"
	"regexp"
)

// Secret is a value that must never appear in output. It may hold "{env.NAME}",
// as the whole or as a part. Only its JSON form shows it as it was written.
type Secret string

var envReference = regexp.MustCompile(`\{env\.[^{}]+\}`)

// lookalike fits the ways in which Caddy, a shell or a container runtime would name a value kept elsewhere.
var lookalike = regexp.MustCompile(`(?i:\{(env|file|system|http|vars)\.)|^\$?\{[^{}]*\}$|^\$[A-Z][A-Z0-9_]*$`)

// validate refuses a reference that Reveal would leave as it is, making the
// reference itself, which anybody can guess, the secret.
func (s Secret) validate(setting string) error {
	if lookalike.MatchString(envReference.ReplaceAllString(string(s), "-")) {
		return fault(setting, "%s looks like a reference, but would be used as it is written; only {env.NAME} and {$NAME} are filled in", setting)
	}
	return nil
}

// Reveal returns the value with environment variables filled in. An unset or
// empty variable is an error, since an empty token would let anybody in.
func (s Secret) Reveal() (string, error) {
	var err error
	value := envReference.ReplaceAllStringFunc(string(s), func(reference string) string {
		name := reference[len("{env.") : len(reference)-1]
		value := os.Getenv(name)
		if value == "" {
			err = fmt.Errorf("the environment variable %.60q is empty or not set; set it for this process", name)
		}
		return value
	})
	if err != nil {
		return "", err
	}
	return value, nil
}

// String hides the value.
func (Secret) String() string { return "[redacted]" }

// GoString hides the value from %#v.
func (s Secret) GoString() string { return s.String() }
