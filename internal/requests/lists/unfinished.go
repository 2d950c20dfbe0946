package lists

import (
	"bytes"
	"fmt"
	"net/netip"
)

const (
	// maxRemembered bounds the text of a file that is kept, to compare its next version with.
	maxRemembered = 1 << 20
	// manyLines is more than a person deletes from the end of a file, if that is half of it.
	manyLines = 16
)

// loadFile is load for a version of the file. One that was renamed into place is taken
// as finished. One that was written over the last may be a download that stalled or failed.
func (l *List) loadFile(text []byte) error {
	if l.file.Overwritten() && l.cutShort(text) {
		return fmt.Errorf("%s looks half written; if it is whole, reload, or write a new file and rename it into place", l.name)
	}
	if err := l.load(text); err != nil {
		return err
	}
	l.lastGood, l.lastSize = bytes.Clone(text[:min(len(text), maxRemembered)]), len(text)
	return nil
}

// cutShort reports whether text looks like the start of a longer one, and not like a
// person's edit. Losing a proxy makes one client of all its visitors, so there any lost ending does.
func (l *List) cutShort(text []byte) bool {
	lost := l.lastSize - len(text)
	if end, isStart := bytes.CutPrefix(l.lastGood, text); isStart && len(bytes.TrimSpace(end)) > 0 &&
		(len(text) == 0 || l.ofProxies.Load() || lost > len(text) && bytes.Count(end, []byte("\n")) >= manyLines) {
		return true
	}
	last := bytes.TrimSpace(text[bytes.LastIndexByte(text, '\n')+1:])
	if len(last) == 0 {
		return false
	}
	// It has no final newline. That is usual for a person, unless the line breaks off too.
	network, _ := netip.ParsePrefix(string(last))
	breaksOff := network.IsValid() && network.Bits() < 10 && network != network.Masked() || lost > 0 && l.lastSize > maxRemembered
	for line := range bytes.Lines(l.lastGood) {
		if line = bytes.TrimSpace(line); bytes.Equal(line, last) {
			return false
		}
		breaksOff = breaksOff || lost > 0 && bytes.HasPrefix(line, last)
	}
	return breaksOff
}
