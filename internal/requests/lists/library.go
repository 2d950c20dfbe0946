// Package lists holds sets of networks and of values that come from files and
// URLs. It follows the files as they change, and is handed what the URLs serve.
// Lookups take no lock.
package lists

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/ccguard/ccguard/internal/requests/watch"
)

// Limits on one list.
const (
	MaxSize       = 128 << 20
	maxLineLength = 8 << 10
	maxEntries    = 4_000_000
)

// maxLists bounds the lists of a configuration. Each costs a look at its file every second, or a goroutine.
const maxLists = 10_000

// ErrTooLarge is a list over MaxSize.
var ErrTooLarge = fmt.Errorf("a list may be at most %d MiB", MaxSize>>20)

// Library holds the lists of one configuration, each once however often it is
// named. The zero value is ready, and safe for concurrent use.
type Library struct {
	mu    sync.Mutex
	lists []*List
	byID  map[string]*List
	// inherited has the downloaded lists of the configuration before.
	inherited map[string]*List
}

// Successor returns the library for the next configuration. It reads files
// afresh, and shares with b the downloaded lists that both name.
func (b *Library) Successor() *Library {
	next := &Library{inherited: map[string]*List{}}
	for _, l := range b.All() {
		if l.url != "" {
			next.inherited[l.id] = l
		}
	}
	return next
}

// All returns the lists in the order in which they were first named.
func (b *Library) All() []*List {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clip(b.lists)
}

// open returns the list whose text is at source. Lists with the same form are parsed alike.
func (b *Library) open(written, source, form string, parse func([]byte) (*content, error)) (*List, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	id := form + "\n" + written
	if l := b.byID[id]; l != nil {
		return l, nil
	}
	if len(b.lists) == maxLists {
		return nil, fmt.Errorf("a configuration may name at most %d lists; merge some", maxLists)
	}
	l := b.inherited[id]
	if l == nil {
		l = &List{id: id, name: Name(written), parse: parse}
		if err := l.attach(source); err != nil {
			return nil, err
		}
	}
	if b.byID == nil {
		b.byID = map[string]*List{}
	}
	b.byID[id], b.lists = l, append(b.lists, l)
	return l, nil
}

// List is the last good content of a file or a URL.
type List struct {
	id, name string
	parse    func(text []byte) (*content, error)
	content  atomic.Pointer[content] // nil until a URL is first downloaded

	// One of these is set.
	url  string
	file *watch.File

	ofProxies atomic.Bool
	// lastGood is the start of the file's text that is in force, and lastSize the length of all of it.
	lastGood []byte
	lastSize int
}

// content has networks or values.
type content struct {
	networks table
	values   map[string]struct{}
	entries  int
	commas   int // see MostCommas
}

func (l *List) attach(source string) error {
	if !IsURL(source) {
		l.file = &watch.File{Path: source, MaxSize: MaxSize}
		return l.file.Read(l.loadFile)
	}
	l.url = source
	if err := CheckURL(source); err != nil {
		return fmt.Errorf("%s: %w", l.name, err)
	}
	return nil
}

// Name returns what the list may be called in a log.
func (l *List) Name() string { return l.name }

// URL returns where the list is to be downloaded from, or "" for a file. It may hold a secret.
func (l *List) URL() string { return l.url }

// Key tells the list from others in a folder of downloaded copies.
func (l *List) Key() string { return digest(l.id)[:32] }

// Size returns the number of entries. loaded is false until a URL is first downloaded.
func (l *List) Size() (entries int, loaded bool) {
	if c := l.content.Load(); c != nil {
		return c.entries, true
	}
	return 0, false
}

// Refresh looks at the list's file, and is meant to be called about once a
// second. A changed file is read by the second call that finds it the same, or
// the fourth if it is empty or missing, since it may be half written. A bad or unfinished
// file keeps its old entries, and each bad version is reported once.
func (l *List) Refresh() (changed bool, err error) {
	if l.file == nil {
		return false, nil
	}
	return l.file.Refresh(l.loadFile)
}

// Accept replaces the entries with those of a download, unless it is bad or has none.
func (l *List) Accept(text []byte) error {
	switch {
	case len(text) > MaxSize:
		return ErrTooLarge
	case bytes.HasPrefix(bytes.TrimSpace(text), []byte("<")):
		return errors.New("the server sent a web page, not a list")
	}
	return l.load(text)
}

func (l *List) load(text []byte) error {
	if bytes.IndexByte(text, '\n') < 0 { // as Excel's "CSV (Macintosh)" ends lines
		text = bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
	}
	c, err := l.parse(bytes.TrimPrefix(text, []byte("\uFEFF")))
	switch {
	case err != nil:
		return fmt.Errorf("%s:%w", l.name, err)
	case c.entries == 0 && l.url != "":
		return errors.New("the download has no entries")
	}
	l.content.Store(c)
	return nil
}
