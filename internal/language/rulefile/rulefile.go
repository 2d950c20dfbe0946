// Package rulefile parses the rule language: a rule file, the global block of a
// Caddyfile, and the Caddy directive. Caddy's lexer supplies the tokens, with
// `import` and {$ENV} already expanded.
//
// Every error is a *config.Error that gives file, line and remedy. None repeats
// the value of a secret.
package rulefile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"

	"github.com/ccguard/ccguard/internal/language/config"
)

// MaxSize bounds a rule file and each file that it imports. Long address lists
// belong in deny_file, which has its own limit.
const MaxSize = 4 << 20

// Load reads, parses and validates a rule file.
func Load(path string) (*config.Config, error) {
	text, err := Read(path)
	if err != nil {
		return nil, err
	}
	return Parse(path, text)
}

// Read returns the content of a file of at most MaxSize.
func Read(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(f, MaxSize+1))
	if err != nil {
		return nil, err
	}
	return text, checkSize(path, text)
}

func checkSize(name string, text []byte) error {
	if len(text) > MaxSize {
		return fail(config.Pos(name), "the file is larger than %v; move long lists to allow_file, deny_file or `listed`", config.Size(MaxSize))
	}
	return nil
}

// Parse is Load for text. The name appears in errors, and its folder is where
// relative paths start.
func Parse(name string, text []byte) (*config.Config, error) {
	if err := checkSize(name, text); err != nil {
		return nil, err
	}
	if err := checkLayout(name, text, map[string]bool{}); err != nil {
		return nil, err
	}
	// To Caddy the file is the inside of one block, opened on the first line so that line numbers hold.
	blocks, err := caddyfile.Parse(name, slices.Concat([]byte("{ "), bytes.TrimPrefix(text, []byte("\ufeff")), []byte("\n\n}")))
	if err != nil {
		return nil, fromCaddy(name, err)
	}
	if len(blocks) > 1 || len(blocks) == 1 && len(blocks[0].Keys) > 0 {
		return nil, fail(config.Pos(name), "an environment variable or an import argument closes a block; keep braces out of their values")
	}
	var tokens []caddyfile.Token
	for _, block := range blocks {
		tokens = slices.Concat(block.Segments...)
	}
	lines, err := readLines(tokens)
	if err != nil {
		return nil, err
	}
	return parseConfig(lines)
}

var loneCR = regexp.MustCompile(`\r[^\r\n]`)

// checkLayout checks the braces, quotes and size of a file and of those that it
// imports. Caddy would read an import of any size, and blame a missing brace on
// the end of the file.
func checkLayout(name string, text []byte, seen map[string]bool) error {
	if bytes.IndexByte(text, 0) >= 0 {
		return fail(config.Pos(name), "this is not UTF-8 text; save the file as UTF-8")
	}
	// The lexer drops a CR, so a comment that ended in one would swallow the lines after it.
	if at := loneCR.FindIndex(text); at != nil {
		line := 1 + bytes.Count(text[:at[0]], []byte("\n"))
		return fail(config.Pos(fmt.Sprintf("%s:%d", name, line)), "a line ends in CR alone; save the file with LF or CRLF line endings")
	}
	tokens, err := caddyfile.Tokenize(append(slices.Clip(text), '\n'), name)
	if err != nil {
		if number := lexerLine.FindStringSubmatch(err.Error()); number != nil {
			name += ":" + number[1]
		}
		return fail(config.Pos(name), "`<<` starts a heredoc that is malformed; put the value in double quotes")
	}
	lines, err := readLines(tokens)
	if err != nil {
		return err
	}
	return checkImports(lines, seen)
}

func checkImports(lines []line, seen map[string]bool) error {
	for _, l := range lines {
		if err := checkImports(l.block, seen); err != nil {
			return err
		}
		if l.word != "import" || len(l.args) == 0 {
			continue
		}
		files, _ := filepath.Glob(l.path(0)) // Caddy reports a bad pattern
		for _, file := range files {
			if seen[file] || filepath.Base(file)[0] == '.' { // a wildcard passes over editors' hidden files
				continue
			}
			seen[file] = true
			text, err := Read(file)
			if err == nil {
				err = checkLayout(file, text, seen)
			}
			if err != nil {
				return l.blame(err)
			}
		}
	}
	return nil
}

// Where Caddy's lexer and parser put the position in their errors.
var (
	lexerLine     = regexp.MustCompile(`line #(\d+)`)
	caddyPosition = regexp.MustCompile(`(?s)^(.*), at (.+?:\d+)(?: import chain.*)?$`)
)

// fromCaddy moves the position in an error of Caddy's parser to the front.
func fromCaddy(name string, err error) error {
	if parts := caddyPosition.FindStringSubmatch(err.Error()); parts != nil {
		return fail(config.Pos(parts[2]), "%s", parts[1])
	}
	return fail(config.Pos(name), "%v", err)
}

func fail(pos config.Pos, format string, args ...any) error {
	return &config.Error{Pos: pos, Problem: fmt.Sprintf(format, args...)}
}

// blame gives err the line's position, unless it has one.
func (l line) blame(err error) error {
	if e, ok := errors.AsType[*config.Error](err); err == nil || ok && e.Pos != "" {
		return err
	}
	return fail(l.pos, "%v", err)
}
