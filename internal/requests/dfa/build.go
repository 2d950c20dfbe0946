package dfa

import (
	"regexp/syntax"
	"slices"
	"unicode"
	"unicode/utf8"
)

// Some patterns need exponentially many states. These bounds fit a list of a
// hundred names, and keep a table to 256 KiB and its making to milliseconds.
const (
	maxStates = 1 << 11
	maxCells  = 1 << 17
	maxSteps  = 1 << 23
)

// edge stands for the character before the text, and the one after it.
const edge = -1

// build returns the table of a valid pattern, or nil if that would be too large.
func build(pattern string) *table {
	tree, _ := syntax.Parse(pattern, syntax.Perl)
	program, _ := syntax.Compile(tree.Simplify())
	if b := (builder{program: program}); b.findClasses() && b.findStates() {
		return new(b.table)
	}
	return nil
}

// A builder makes the table of a program by the subset construction.
type builder struct {
	table
	program *syntax.Prog
	steps   int
	members []class
	states  []state
	numbers map[state]uint16
}

// A class is all that the program can know of a character.
type class struct {
	// takenBy has a byte for each instruction, which is 1 if that consumes the character.
	takenBy string
	kind    rune
}

// A state is the instructions that are due, as sorted runes, and the kind of the last character.
type state struct {
	due  string
	last rune
}

// kindOf returns one character for all that anchors and \b treat like c.
func kindOf(c rune) rune {
	switch {
	case c == '\n':
		return c
	case syntax.IsWordChar(c):
		return 'a'
	}
	return ' '
}

// runStarts returns, in order, each character that may differ in class from the one before. ASCII is listed whole.
func (b *builder) runStarts() (starts []rune) {
	for c := range rune(utf8.RuneSelf + 1) {
		starts = append(starts, c)
	}
	for _, inst := range b.program.Inst {
		if b.steps += len(inst.Rune); b.steps > maxSteps/8 { // they have yet to be sorted
			return nil
		}
		if len(inst.Rune) == 1 { // which may stand for its other cases too
			first := inst.Rune[0]
			starts = append(starts, first, first+1)
			for c := unicode.SimpleFold(first); c != first; c = unicode.SimpleFold(c) {
				starts = append(starts, c, c+1)
			}
			continue
		}
		for span := range slices.Chunk(inst.Rune, 2) {
			starts = append(starts, span[0], span[1]+1)
		}
	}
	slices.Sort(starts)
	return slices.Compact(starts)
}

// findClasses fills in the alphabet, and reports whether that was within bounds.
func (b *builder) findClasses() bool {
	insts, starts := b.program.Inst, b.runStarts()
	const firstSurrogate = 0xD800 // from which on a number would not survive as a rune of a string
	if b.steps += len(starts) * len(insts); starts == nil || b.steps > maxSteps || len(insts) >= firstSurrogate {
		return false
	}
	numbers, takenBy := map[class]uint16{}, make([]byte, len(insts))
	for _, c := range starts {
		for pc := range insts {
			if takenBy[pc] = 0; insts[pc].MatchRune(c) {
				takenBy[pc] = 1
			}
		}
		member := class{string(takenBy), kindOf(c)}
		number, known := numbers[member]
		if !known {
			number = uint16(len(b.members))
			numbers[member], b.members = number, append(b.members, member)
		}
		if c < utf8.RuneSelf {
			b.ascii[c] = number
		} else {
			b.firsts, b.others = append(b.firsts, c), append(b.others, number)
		}
	}
	b.classes = len(b.members)
	return start*b.classes < maxCells
}

// findStates fills in the table, and reports whether that was within bounds.
func (b *builder) findStates() bool {
	b.states, b.numbers = []state{start: {last: edge}}, map[state]uint16{}
	b.next, b.atEnd = make([]uint16, start*b.classes), []bool{matched: true, failed: false}
	for i := start; i < len(b.states); i++ {
		if len(b.states) > maxStates || len(b.states)*b.classes > maxCells || b.steps > maxSteps {
			return false
		}
		from, row := b.states[i], make([]uint16, b.classes)
		for _, kind := range "\na " {
			ready, found := b.follow(from, kind)
			for number, member := range b.members {
				if member.kind == kind && !found {
					row[number] = b.consume(ready, member)
				}
			}
		}
		_, found := b.follow(from, edge)
		b.next, b.atEnd = append(b.next, row...), append(b.atEnd, found)
	}
	return true
}

// follow returns the instructions that are ready for a character of the given
// kind, or reports that a match ends before it. A new match may start anywhere.
func (b *builder) follow(from state, kind rune) (ready []rune, found bool) {
	holds, seen := syntax.EmptyOpContext(from.last, kind), make([]bool, len(b.program.Inst))
	for stack := append([]rune(from.due), rune(b.program.Start)); len(stack) > 0; b.steps++ {
		pc := stack[len(stack)-1]
		if stack = stack[:len(stack)-1]; seen[pc] {
			continue
		}
		seen[pc] = true
		switch inst := &b.program.Inst[pc]; inst.Op {
		case syntax.InstMatch:
			return nil, true
		case syntax.InstAlt, syntax.InstAltMatch:
			stack = append(stack, rune(inst.Out), rune(inst.Arg))
		case syntax.InstCapture, syntax.InstNop:
			stack = append(stack, rune(inst.Out))
		case syntax.InstEmptyWidth:
			if syntax.EmptyOp(inst.Arg)&^holds == 0 {
				stack = append(stack, rune(inst.Out))
			}
		default:
			ready = append(ready, pc)
		}
	}
	return ready, false
}

// consume returns the number of the state after a character, which it adds if it is new.
func (b *builder) consume(ready []rune, c class) uint16 {
	var due []rune
	for _, pc := range ready {
		if c.takenBy[pc] == 1 {
			due = append(due, rune(b.program.Inst[pc].Out))
		}
	}
	b.steps += len(ready) + 8*len(due) // for the sorting
	if due == nil && b.program.StartCond()&syntax.EmptyBeginText != 0 {
		return failed
	}
	slices.Sort(due)
	to := state{string(slices.Compact(due)), c.kind}
	number, known := b.numbers[to]
	if !known {
		number = uint16(len(b.states))
		b.numbers[to], b.states = number, append(b.states, to)
	}
	return number
}
