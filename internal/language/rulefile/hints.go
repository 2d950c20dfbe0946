package rulefile

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// caddyMatchers are Caddy's other standard matchers, which only Caddy can evaluate.
var caddyMatchers = []string{"expression", "file", "protocol", "remote_ip", "tls", "vars", "vars_regexp"}

// unknown explains a word that the scope does not have.
func (s scope) unknown(word string) error {
	if s.where == matchScope.where && slices.Contains(caddyMatchers, word) {
		return fmt.Errorf("the `%s` matcher works only in Caddy; put it on the directive, as in `ccguard @name …`, or use one of %s", word, strings.Join(s.words(), ", "))
	}
	var homes []string
	for _, other := range scopes {
		if _, ok := other.find(word); ok {
			homes = append(homes, other.where)
		}
	}
	if len(homes) > 0 {
		return fmt.Errorf("`%s` does not belong here; move it: it goes %s", word, strings.Join(homes, ", or "))
	}
	if word == "ccguard" || strings.HasPrefix(word, "(") {
		return fmt.Errorf("%s is Caddyfile syntax; a rule file holds only the lines inside the global `ccguard` block, and can `import` other files", quoteWord(word))
	}
	if guess, ok := Closest(word, s.words()); ok {
		return fmt.Errorf("unknown line %s; did you mean `%s`?", quoteWord(word), guess)
	}
	for _, other := range scopes {
		if guess, ok := Closest(word, other.words()); ok {
			return fmt.Errorf("unknown line %s; did you mean `%s`, which goes %s?", quoteWord(word), guess, other.where)
		}
	}
	return fmt.Errorf("unknown line %s; here you can write %s", quoteWord(word), strings.Join(s.words(), ", "))
}

func (s scope) words() []string {
	words := make([]string, len(s.forms))
	for i, f := range s.forms {
		words[i] = f.word()
	}
	return words
}

var wordStart = regexp.MustCompile(`^\PL?[\pL_-]{0,30}`)

// quoteWord shows no more of a line's first token than could be a word, because
// the rest of "secret=…" or of a stray "redis://…" is a secret.
func quoteWord(word string) string {
	if start := wordStart.FindString(word); start != word {
		word = start + "…"
	}
	return fmt.Sprintf("%#q", word)
}

// Closest returns the candidate of which word is most likely a misspelling.
func Closest(word string, candidates []string) (best string, ok bool) {
	least := 2 + len(word)/6 // one slip in a short word, more in a long one
	for _, candidate := range candidates {
		if len(word) >= len(candidate)+least {
			continue
		}
		if d := editDistance(strings.ToLower(word), strings.ToLower(candidate)); d < least {
			best, least = candidate, d
		}
	}
	return best, best != ""
}

// editDistance counts the insertions, deletions, changes and swaps of neighbours that turn a into b.
func editDistance(a, b string) int {
	d := make([][]int, len(a)+1)
	for i := range d {
		d[i] = make([]int, len(b)+1)
		for j := range d[i] {
			if i == 0 || j == 0 {
				d[i][j] = i + j
				continue
			}
			d[i][j] = 1 + min(d[i-1][j], d[i][j-1], d[i-1][j-1])
			if a[i-1] == b[j-1] {
				d[i][j] = d[i-1][j-1]
			} else if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
				d[i][j] = min(d[i][j], 1+d[i-2][j-2])
			}
		}
	}
	return d[len(a)][len(b)]
}
