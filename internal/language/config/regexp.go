package config

import (
	"regexp"
	"regexp/syntax"
	"strings"
)

// A regexp's size is about its length with each counted repetition written out,
// so `.{1000}` has 1,000. The time and memory that it takes to compile follow that.
const (
	maxRegexpSize = 100_000
	// MaxTotalRegexpSize bounds those of one rule file.
	MaxTotalRegexpSize = 1_000_000
)

var (
	ignoresCase = regexp.MustCompile(`\(\?[msU]*i`)
	wideRange   = regexp.MustCompile(`-(\\x\{|[^\x00-\x7f])`)
)

// RegexpSize checks a pattern without compiling it, and returns its size.
func RegexpSize(setting, pattern string) (int, error) {
	// These two are expensive even to parse: a Unicode class has hundreds of ranges, and case is folded rune by rune.
	size := len(pattern) + 200*(strings.Count(pattern, `\p`)+strings.Count(pattern, `\P`))
	if size <= maxRegexpSize && ignoresCase.MatchString(pattern) {
		size += 4000 * len(wideRange.FindAllStringIndex(pattern, -1))
	}
	if size <= maxRegexpSize {
		tree, err := syntax.Parse(pattern, syntax.Perl)
		if err != nil {
			return 0, fault(setting, "%s: %.200q; the syntax is RE2's, which has no lookaround or backreference", setting, err.Error())
		}
		size = max(size, writtenOut(tree))
	}
	if size > maxRegexpSize {
		return 0, fault(setting, "%s is too large, at %d with its repetitions written out; keep it to %d, and use * or + for {n}", setting, size, maxRegexpSize)
	}
	return size, nil
}

func writtenOut(re *syntax.Regexp) (size int) {
	for _, sub := range re.Sub {
		size += writtenOut(sub)
	}
	if re.Op == syntax.OpLiteral {
		size = len(re.Rune)
	}
	if re.Op == syntax.OpRepeat {
		size *= max(re.Min, re.Max)
	}
	return max(size, 1)
}
