package rulefile

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"

	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/requests/lists"
)

// maxDepth bounds the parser's recursion, well above what the language can use.
const maxDepth = 32

// line is a word, its arguments, and the block that it may open.
type line struct {
	word  string
	args  []string
	opens bool
	block []line
	file  string
	pos   config.Pos
}

// path returns argument i as an absolute path, since a reload may be read in one
// process and run in another.
func (l line) path(i int) string { return l.resolve(l.args[i]) }

// list is path for an argument that may also be a URL.
func (l line) list(i int) string {
	if lists.IsURL(l.args[i]) {
		return l.args[i]
	}
	return l.path(i)
}

func (l line) resolve(path string) string {
	if !filepath.IsAbs(path) {
		path = filepath.Join(filepath.Dir(l.file), path)
	}
	if abs, err := filepath.Abs(path); err == nil {
		return abs
	}
	return path
}

// readLines groups tokens into lines and blocks.
func readLines(tokens []caddyfile.Token) ([]line, error) {
	open := []line{{}} // the blocks not yet closed, outermost first
	for d := caddyfile.NewDispenser(tokens); d.Next(); {
		l, closes, err := readLine(d)
		switch {
		case err != nil:
			return nil, err
		case closes && len(open) == 1:
			return nil, fail(l.pos, "this `}` closes nothing; remove it")
		case closes:
			l, open = open[len(open)-1], open[:len(open)-1]
		case l.opens && len(open) > maxDepth:
			return nil, fail(l.pos, "blocks nest at most %d deep; look for a missing `}` above", maxDepth)
		case l.opens:
			open = append(open, l)
			continue
		}
		parent := &open[len(open)-1]
		parent.block = append(parent.block, l)
	}
	if l := open[len(open)-1]; len(open) > 1 {
		return nil, fail(l.pos, "the block of %s is never closed; add a `}`", quoteWord(l.word))
	}
	return open[0].block, nil
}

// readLine reads from the current token to the end of its line.
func readLine(d *caddyfile.Dispenser) (l line, closes bool, err error) {
	l = line{word: d.Val(), file: d.File(), pos: config.Pos(fmt.Sprintf("%s:%d", d.File(), d.Line()))}
	for first, last := true, false; !last; first = false {
		token := d.Token()
		bare := func(text string) bool { return token.Text == text && !token.Quoted() }
		last = endsLine(d)
		switch {
		case strings.Contains(token.Text, "\n"):
			return l, false, fail(l.pos, "a quote is not closed on this line; close it")
		case bare("{") && first:
			return l, false, fail(l.pos, "`{` belongs at the end of the line before; in a rule file, write the global lines with no block around them")
		case bare("{") && !last:
			return l, false, fail(l.pos, "`{` must end its line; give each setting, and the closing `}`, a line of its own")
		case bare("}") && (!first || !last), bare("{}"):
			return l, false, fail(l.pos, "`}` must have a line to itself; move it")
		case bare("}"):
			closes = true
		case bare("{"):
			l.opens = true
		case last && !token.Quoted() && strings.HasSuffix(token.Text, "{"):
			return l, false, fail(l.pos, "put a space before `{`, or put the value in double quotes")
		case !first:
			l.args = append(l.args, token.Text)
		}
		if !last {
			d.Next()
		}
	}
	return l, closes, nil
}

// endsLine reports whether the current token is the last of its line.
func endsLine(d *caddyfile.Dispenser) bool {
	if d.NextLine() {
		d.Prev()
		return true
	}
	if d.Next() {
		d.Prev()
		return false
	}
	return true
}
