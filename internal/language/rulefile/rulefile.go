// Package rulefile parses the rule language: a rule file, the global block of a
// Caddyfile, and the Caddy directive. Caddy's lexer supplies the tokens.
//
// Every error is a *config.Error that gives file, line and remedy. None repeats
// the value of a secret.
package rulefile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"regexp"
	"strings"
	"syscall"
	"time"

	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"

	"github.com/ccguard/ccguard/internal/language/config"
)

// MaxSize bounds a rule file and each file that it imports. Long address lists
// belong in deny_file, which has its own limit.
const MaxSize = 4 << 20

// pipeTimeout is how long a program may take to write rules into a pipe.
const pipeTimeout = 5 * time.Second

// Load reads, parses and validates a rule file.
func Load(path string) (*config.Config, error) {
	cfg, _, err := LoadSources(path)
	return cfg, err
}

// Read returns the content of a file or a pipe, of at most MaxSize.
func Read(path string) ([]byte, error) {
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0) // or a FIFO would wait for a writer
	if err != nil {
		return nil, err
	}
	defer f.Close()
	_ = f.SetReadDeadline(time.Now().Add(pipeTimeout)) // a regular file has none
	text, err := io.ReadAll(io.LimitReader(f, MaxSize+1))
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return nil, fail(config.Pos(path), "this pipe did not end within %v; save the rules in a file", pipeTimeout)
	} else if err != nil {
		return nil, err
	}
	if info, err := f.Stat(); err == nil && info.Mode()&fs.ModeNamedPipe != 0 && len(text) == 0 {
		return nil, fail(config.Pos(path), "nothing writes to this pipe; save the rules in a file")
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
func Parse(name string, text []byte) (*config.Config, error) { return new(expander).parse(name, text) }

func (x *expander) parse(name string, text []byte) (*config.Config, error) {
	if err := checkSize(name, text); err != nil {
		return nil, err
	}
	lines, err := x.file(name, text, &frame{file: line{}.resolve(name)})
	if err != nil {
		return nil, line{pos: config.Pos(name)}.blame(err)
	}
	return parseConfig(lines)
}

var (
	loneCR    = regexp.MustCompile(`\r[^\r\n]`)
	variable  = regexp.MustCompile(`\{\$[^}]+\}`)
	lexerLine = regexp.MustCompile(`line #(\d+)`)
)

// lex returns the lines of one file, with {$NAME} and {$NAME:default} filled in.
func (x *expander) lex(name string, text []byte) ([]line, error) {
	if bytes.IndexByte(text, 0) >= 0 {
		return nil, fail(config.Pos(name), "this is not UTF-8 text; save the file as UTF-8")
	}
	// The lexer drops a CR, so a comment that ended in one would swallow the lines after it.
	if at := loneCR.FindIndex(text); at != nil {
		line := 1 + bytes.Count(text[:at[0]], []byte("\n"))
		return nil, fail(config.Pos(fmt.Sprintf("%s:%d", name, line)), "a line ends in CR alone; save the file with LF or CRLF line endings")
	}
	filled := 0
	text = variable.ReplaceAllFunc(text, func(reference []byte) []byte {
		name, value, _ := strings.Cut(string(reference[2:len(reference)-1]), ":")
		if set, ok := os.LookupEnv(name); ok {
			value = set
		}
		if filled += len(value); filled > MaxSize {
			return nil
		}
		return []byte(value)
	})
	if filled > MaxSize {
		return nil, fail(config.Pos(name), "the file's variables hold more than %v; move long lists to allow_file, deny_file or `listed`", config.Size(MaxSize))
	}
	// A token takes over 100 bytes, so too many must be found before there are any.
	if x.spend(0, len(text)) != nil || mostWords(text) > maxWords {
		return nil, errTooMuch
	}
	tokens, err := caddyfile.Tokenize(append(text, '\n'), name)
	if err != nil {
		if number := lexerLine.FindStringSubmatch(err.Error()); number != nil {
			name += ":" + number[1]
		}
		return nil, fail(config.Pos(name), "`<<` starts a heredoc that is malformed; put the value in double quotes")
	}
	if err := x.spend(len(tokens), 0); err != nil {
		return nil, err
	}
	return readLines(tokens)
}

// mostWords returns an upper bound on the number of tokens. A closing quote ends one, as a space does.
func mostWords(text []byte) int {
	n := (bytes.Count(text, []byte(`"`)) + bytes.Count(text, []byte("`"))) / 2
	for range bytes.FieldsSeq(text) {
		n++
	}
	return n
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
