package rulefile

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"go.uber.org/zap"

	"github.com/ccguard/ccguard/internal/language/config"
)

// Limits on a rule file with all that it imports. A file counts each time that it is imported.
const (
	maxWords    = 500_000
	maxExpanded = 32 << 20
	maxImports  = 10_000
)

var errTooMuch = fmt.Errorf("with their imports and variables, the rules pass %d words or %v; move long lists to allow_file, deny_file or `listed`",
	maxWords, config.Size(maxExpanded))

// expander replaces `import` lines with what they name. They mean what they do
// in a Caddyfile. Caddy's parser is not used, since it cannot be stopped: 25
// small files that each import the next twice would keep it busy for days.
type expander struct {
	words, bytes, imports int
	sources               Sources
}

// frame is a file that is being expanded, with what its `import` line passed to it.
type frame struct {
	file   string
	args   []string
	block  []line
	keyed  map[string]line // the lines of block, by their first word
	parent *frame          // nil for the rule file itself
	depth  int
}

func (x *expander) spend(words, bytes int) error {
	if x.words, x.bytes = x.words+words, x.bytes+bytes; x.words > maxWords || x.bytes > maxExpanded {
		return errTooMuch
	}
	return nil
}

// file returns the expanded lines of a file's text.
func (x *expander) file(name string, text []byte, f *frame) ([]line, error) {
	lines, err := x.lex(name, text)
	if err != nil {
		return nil, err
	}
	return x.expand(lines, f)
}

func (x *expander) expand(lines []line, f *frame) (all []line, err error) {
	for _, l := range lines {
		more, err := x.line(l, f)
		if err != nil {
			return nil, l.blame(err)
		}
		all = append(all, more...)
	}
	return all, nil
}

func (x *expander) line(l line, f *frame) (_ []line, err error) {
	if f.parent != nil {
		if passed, ok := f.passedLines(l.word); ok {
			if err := x.spendOn(passed); err != nil {
				return nil, err
			}
			return x.expand(passed, f.parent)
		}
		words, err := x.substitute(append([]string{l.word}, l.args...), f.args)
		if err != nil || len(words) == 0 {
			return nil, err
		}
		l.word, l.args = words[0], words[1:]
	}
	if l.word == "import" {
		return x.importFiles(l, f)
	}
	l.block, err = x.expand(l.block, f)
	return []line{l}, err
}

// spendOn counts lines that are used once more.
func (x *expander) spendOn(lines []line) error {
	for _, l := range lines {
		size := len(l.word)
		for _, arg := range l.args {
			size += len(arg)
		}
		if err := cmp.Or(x.spend(1+len(l.args), size), x.spendOn(l.block)); err != nil {
			return err
		}
	}
	return x.spend(1, 0)
}

// passedLines returns what {block} or {blocks.<word>} stands for.
func (f *frame) passedLines(word string) (lines []line, ok bool) {
	key, ok := strings.CutPrefix(word, "{blocks.")
	if key, closed := strings.CutSuffix(key, "}"); ok && closed {
		l := f.keyed[key]
		if len(l.args) == 0 {
			return l.block, true
		}
		l.word, l.args = l.args[0], l.args[1:]
		return []line{l}, true
	}
	return f.block, word == "{block}"
}

var (
	oneArgument   = regexp.MustCompile(`^args(?:\[(\d+)\]|\.(\d+))$`)
	someArguments = regexp.MustCompile(`^\{args\[(\d*):(\d*)\]\}$`)
)

// substitute fills in {args[0]} and {args[1:]}. One that is out of range stays as it is.
func (x *expander) substitute(words, args []string) (out []string, err error) {
	replacer := caddy.NewEmptyReplacer()
	replacer.Map(func(key string) (any, bool) {
		found := oneArgument.FindStringSubmatch(key)
		if found == nil {
			return nil, false
		}
		i, _ := strconv.Atoi(found[1] + found[2])
		if i >= len(args) || x.spend(0, len(args[i])) != nil {
			return nil, false
		}
		return args[i], true
	})
	for _, word := range words {
		if some, ok := argumentRange(word, args); ok {
			out, err = append(out, some...), x.spendOn([]line{{args: some}})
		} else {
			out, err = append(out, replacer.ReplaceKnown(word, "")), x.spend(0, 0)
		}
		if err != nil {
			return nil, err
		}
	}
	return out, nil
}

func argumentRange(word string, args []string) ([]string, bool) {
	found := someArguments.FindStringSubmatch(word)
	if found == nil {
		return nil, false
	}
	from, _ := strconv.Atoi(found[1])
	to, _ := strconv.Atoi(cmp.Or(found[2], strconv.Itoa(len(args))))
	if from > to || to > len(args) {
		return nil, false
	}
	return args[from:to], true
}

func (x *expander) importFiles(l line, parent *frame) (all []line, err error) {
	files, err := x.matchingFiles(l)
	if err != nil {
		return nil, err
	}
	if x.imports += max(len(files), 1); x.imports > maxImports || parent.depth == maxDepth {
		return nil, fmt.Errorf("the rules may import %d times in all, and %d files deep; look for files that import each other many times", maxImports, maxDepth)
	}
	keyed := map[string]line{}
	for _, passed := range l.block {
		keyed[passed.word] = passed
	}
	for _, file := range files {
		for f := parent; f != nil; f = f.parent {
			if f.file == file {
				return nil, fmt.Errorf("this imports %s into itself; remove the line", file)
			}
		}
		text, err := Read(file)
		if err != nil {
			return nil, err
		}
		lines, err := x.file(file, text, &frame{file: file, args: l.args[1:], block: l.block, keyed: keyed, parent: parent, depth: parent.depth + 1})
		if err != nil {
			return nil, err
		}
		all = append(all, lines...)
	}
	return all, nil
}

func (x *expander) matchingFiles(l line) ([]string, error) {
	if len(l.args) == 0 || l.args[0] == "" {
		return nil, errors.New("`import` lacks a value; write: import <file or glob> [<args>…]")
	}
	pattern := l.path(0)
	if strings.Count(pattern, "*") > 1 || strings.Count(pattern, "?") > 1 || strings.Contains(pattern, "[") && strings.Contains(pattern, "]") {
		return nil, fmt.Errorf("the pattern %.200q may have one * and one ?, and no [ ]", pattern)
	}
	x.sources.note(pattern)
	if !strings.ContainsAny(pattern, "*?") {
		if _, err := os.Stat(pattern); errors.Is(err, os.ErrNotExist) {
			return nil, fmt.Errorf("there is no file %.200q to import", l.args[0])
		}
		return []string{pattern}, nil
	}
	files, err := filepath.Glob(pattern)
	if len(files) == 0 && err == nil {
		caddy.Log().Warn("no file matches an import", zap.String("pattern", pattern))
	}
	return slices.DeleteFunc(files, func(file string) bool { // editors' hidden files
		return filepath.Base(pattern)[0] == '*' && filepath.Base(file)[0] == '.'
	}), err
}
