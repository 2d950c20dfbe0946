package lists

import (
	"errors"
	"net/netip"
	"sync"
	"sync/atomic"
)

// Listing is what the lists say of an address.
type Listing uint8

// The listings.
const (
	Unlisted Listing = iota
	Allowed
	Denied
)

// Addresses is a set of allowed and denied networks. The longest prefix wins,
// and Allowed wins a tie. IPv4-mapped addresses and networks are IPv4. A nil
// *Addresses lists nothing.
type Addresses struct {
	table atomic.Pointer[table]

	mu     sync.Mutex // guards files
	inline []network
	files  []*file[[]network]
}

// NewAddresses returns the lists made of the given networks and files.
func NewAddresses(allow, deny []netip.Prefix, allowFiles, denyFiles []string) (*Addresses, error) {
	a := &Addresses{}
	a.addPrefixes(allow, Allowed)
	a.addPrefixes(deny, Denied)
	if err := a.addFiles(allowFiles, Allowed, "allow"); err != nil {
		return nil, err
	}
	if err := a.addFiles(denyFiles, Denied, "deny"); err != nil {
		return nil, err
	}
	a.build()
	return a, nil
}

// NewMembers returns a list in which the networks of a file are Allowed, even
// if it calls them denied: what membership means is up to the caller.
func NewMembers(path string) (*Addresses, error) {
	a := &Addresses{}
	if err := a.addFiles([]string{path}, Allowed, ""); err != nil {
		return nil, err
	}
	a.build()
	return a, nil
}

func (a *Addresses) addPrefixes(prefixes []netip.Prefix, l Listing) {
	for _, p := range prefixes {
		if p.IsValid() {
			n := networkOf(p)
			n.listing = l
			a.inline = append(a.inline, n)
		}
	}
}

func (a *Addresses) addFiles(paths []string, l Listing, verb string) error {
	for _, path := range paths {
		f, err := openFile(path, func(text []byte) ([]network, error) {
			networks, err := parseNetworks(text, verb)
			for i := range networks {
				networks[i].listing = l
			}
			return networks, err
		})
		if err != nil {
			return err
		}
		a.files = append(a.files, f)
	}
	return nil
}

func (a *Addresses) build() {
	sources := [][]network{a.inline}
	for _, f := range a.files {
		sources = append(sources, f.content)
	}
	a.table.Store(newTable(sources))
}

// Lookup returns the listing of an address.
func (a *Addresses) Lookup(addr netip.Addr) Listing {
	if a == nil {
		return Unlisted
	}
	return a.table.Load().lookup(addr)
}

// Refresh looks at the files, and is meant to be called about once a second.
// A changed file is read by the second call that finds it the same, or the
// fourth if it is empty or missing, since it may be half written. A bad file
// keeps its old entries while the others move on, so both results may be set.
// Each bad version is reported once.
func (a *Addresses) Refresh() (changed bool, err error) {
	if a == nil {
		return false, nil
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, f := range a.files {
		fileChanged, fileErr := f.refresh()
		changed, err = changed || fileChanged, errors.Join(err, fileErr)
	}
	if changed {
		a.build()
	}
	return changed, err
}
