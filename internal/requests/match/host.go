package match

import (
	"fmt"
	"strings"

	"golang.org/x/net/idna"
)

// hosts holds host names, and patterns in which * stands for one whole label.
type hosts struct {
	exact     map[string]bool
	wildcards [][]string
}

func compileHosts(patterns []string) (*hosts, error) {
	if len(patterns) == 0 {
		return nil, nil
	}
	h := &hosts{exact: map[string]bool{}}
	for _, pattern := range patterns {
		name, err := idna.ToASCII(strings.TrimSuffix(pattern, "."))
		if err != nil {
			return nil, fmt.Errorf("host %.60q: %w", pattern, err)
		}
		if name = strings.ToLower(name); strings.Contains(name, "*") {
			h.wildcards = append(h.wildcards, strings.Split(name, "."))
		} else {
			h.exact[name] = true
		}
	}
	return h, nil
}

func (h *hosts) contain(name string) bool {
	for _, labels := range h.wildcards {
		if labelsFit(labels, name) {
			return true
		}
	}
	return h.exact[name]
}

func labelsFit(labels []string, name string) bool {
	more := true
	for _, want := range labels {
		if !more {
			return false
		}
		var label string
		label, name, more = strings.Cut(name, ".")
		if want != "*" && want != label {
			return false
		}
	}
	return !more
}
