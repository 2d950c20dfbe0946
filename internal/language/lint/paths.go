package lint

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ccguard/ccguard/internal/language/config"
)

// narrowPath explains the first exact path that chooses what is limited, since
// most applications serve other spellings of it too. limits says whether the
// requests that fit the blocks are limited, or exempt.
func narrowPath(blocks []config.Match, limits bool) string {
	for _, m := range blocks {
		for _, path := range m.Path {
			// An operator who lists a longer spelling too has thought of them.
			widened := slices.ContainsFunc(m.Path, func(other string) bool { return other != path && strings.HasPrefix(other, path) })
			if stem := strings.TrimSuffix(path, "/"); limits && stem != "" && !widened && !strings.ContainsAny(path, "*?[,;") {
				return fmt.Sprintf("%q fits only that spelling, and many applications also serve %[2]s.json and %[2]s;x=1, or ignore a final slash; write %[2]s*", path, stem)
			}
		}
		if mistake := narrowPath(m.Not, !limits); mistake != "" {
			return mistake
		}
	}
	return ""
}

// pathMistake explains the first path pattern that is written like a line of
// nginx's, a list with commas or a whole URL.
func pathMistake(blocks []config.Match) string {
	for _, m := range blocks {
		for _, path := range m.Path {
			_, query, _ := strings.Cut(path, "?")
			switch {
			case strings.TrimRight(path, ",;") != path:
				return fmt.Sprintf("the last character of %q is part of the path; only spaces separate values, and nothing ends a line", path)
			case strings.Contains(path, ",/"):
				return fmt.Sprintf("%q is one path; only spaces separate values", path)
			case strings.Contains(query, "="):
				return fmt.Sprintf("%q is compared with the path alone, which has no query; add a line `query <name>=<value>` instead", path)
			}
		}
		if mistake := pathMistake(m.Not); mistake != "" {
			return mistake
		}
	}
	return ""
}
