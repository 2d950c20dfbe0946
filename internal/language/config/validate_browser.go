package config

import (
	"regexp"
	"slices"
)

// AnyOrigin stands for every origin in cors.
const AnyOrigin = "*"

var (
	// originSyntax is the form in which browsers send Origin.
	originSyntax = regexp.MustCompile(`^[a-z][a-z0-9+.-]*://([a-z0-9_.-]+|\[[0-9a-f:]+\])(:[0-9]+)?$`)
	defaultPort  = regexp.MustCompile(`^(http:.*:80|https:.*:443)$`)
	domainSyntax = regexp.MustCompile(`^([a-z0-9_-]+\.)+[a-z][a-z0-9-]*$`)
)

func validateCORS(origins []string) error {
	if slices.Contains(origins, AnyOrigin) {
		if len(origins) > 1 {
			return fault("cors", "* already covers every origin; write it alone, or list the origins")
		}
		return nil
	}
	for _, origin := range origins {
		if !originSyntax.MatchString(origin) || defaultPort.MatchString(origin) {
			return fault("cors", "%.100q is not an origin as browsers send it; write one such as https://app.example.com, in lower case, with no path, wildcard or default port", origin)
		}
	}
	return nil
}

func validateDomain(domain string) error {
	if domain != "" && !domainSyntax.MatchString(domain) {
		return fault("domain", "%.100q is not a domain; write one such as example.com, in lower-case ASCII, with no port, wildcard or leading dot", domain)
	}
	return nil
}
