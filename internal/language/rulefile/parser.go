package rulefile

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/ccguard/ccguard/internal/language/config"
)

// parser reads the lines of one block that has a config.Pos, and of the lesser
// blocks inside it. It checks syntax; package config judges meaning.
type parser struct {
	owner config.Pos
	// written finds the line that a config.Error is about. All parsers of one text share it.
	written map[setting]config.Pos
	// regexpSize adds up those of the text.
	regexpSize *int
}

type setting struct {
	owner config.Pos
	word  string
}

func newParser() parser { return parser{written: map[setting]config.Pos{}, regexpSize: new(int)} }

// enter returns the parser for the block that l opens.
func (p parser) enter(l line) parser {
	p.owner = l.pos
	return p
}

// each checks every line against its form in s, and applies it.
func (p parser) each(s scope, lines []line, apply func(line) error) error {
	seen := map[string]line{}
	for _, l := range lines {
		f, ok := s.find(l.word)
		if !ok {
			return l.blame(s.unknown(l.word))
		}
		slot := l.word
		if f.traits&algorithm != 0 {
			slot = "algorithm"
		}
		if first, ok := seen[slot]; ok && f.traits&algorithm != 0 {
			return fail(l.pos, "a rule has one algorithm, and this one has `%s` at %s; put `%s` in a rule of its own", first.word, first.pos, l.word)
		} else if ok && f.traits&repeats == 0 {
			return fail(l.pos, "`%s` is already set at %s; keep one line", l.word, first.pos)
		}
		seen[slot] = l
		if err := f.check(l); err != nil {
			return l.blame(err)
		}
		p.written[setting{p.owner, l.word}] = l.pos
		if err := apply(l); err != nil {
			return l.blame(err)
		}
	}
	return nil
}

// check never repeats an argument, which may be a secret.
func (f form) check(l line) error {
	var problem string
	switch {
	case len(l.args) < f.min:
		problem = "lacks a value"
	case len(l.args) > f.max && f.traits&(mayOpen|mustOpen) != 0:
		problem = "has too many values (its settings go in a block, one a line)"
	case len(l.args) > f.max:
		problem = "has too many values"
	case l.opens && f.traits&(mayOpen|mustOpen) == 0:
		problem = "takes no block"
	case !l.opens && f.traits&mustOpen != 0:
		problem = "needs a block"
	case slices.Contains(l.args, "") && !slices.Contains([]string{"header", "query", "not"}, l.word):
		problem = "has an empty value"
	default:
		return nil
	}
	return fmt.Errorf("`%s` %s; write: %s", l.word, problem, f.usage)
}

// locate narrows an error of validation from its block to its line.
func (p parser) locate(err error) error {
	if e, ok := errors.AsType[*config.Error](err); ok {
		if pos, ok := p.written[setting{e.Pos, e.Setting}]; ok {
			e.Pos = pos
		}
	}
	return err
}

// parseCount refuses zero, which in package config would mean the default.
func parseCount(s string) (int, error) {
	n, err := strconv.Atoi(s)
	if err != nil || n < 1 {
		return 0, fmt.Errorf("%.60q is not a count; write a whole number above zero, in digits alone", s)
	}
	return n, nil
}

// parsePercent takes "5%" or "5". A bare "0.05" could be meant as a fraction, so it is refused.
func parsePercent(s string) (float64, error) {
	number, marked := strings.CutSuffix(s, "%")
	n, err := strconv.ParseFloat(number, 64)
	if inRange := n > 0 && n <= 100; err != nil || !inRange || n < 1 && !marked {
		return 0, fmt.Errorf("%.60q is not a percentage; write one above 0%% and up to 100%%, such as 20%%", s)
	}
	return n, nil
}

func appendPrefixes(list *config.Prefixes, words []string) error {
	more, err := config.ParsePrefixes(words...)
	*list = append(*list, more...)
	return err
}
