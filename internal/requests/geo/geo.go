// Package geo finds the country and the autonomous system of an address in MMDB
// files, and follows those files as they change. Lookups take no lock and
// allocate nothing.
package geo

import (
	"errors"
	"net/netip"

	"github.com/ccguard/ccguard/internal/requests/watch"
)

// Field is something that a database may say of an address.
type Field int

// The fields. Their values are text, such as "NZ" and "64496".
const (
	Country Field = iota
	ASN
	fields
)

// Databases is a list of files. A nil one knows nothing. It is safe for concurrent use.
type Databases struct{ files []*file }

// Open reads the files. Where several know an address, the first is believed.
func Open(paths []string) (*Databases, error) {
	d := &Databases{}
	for _, path := range paths {
		f := &file{File: watch.File{Path: path, MaxSize: maxFileSize}}
		if err := f.Read(f.load); err != nil {
			return nil, err
		}
		d.files = append(d.files, f)
	}
	return d, nil
}

// Has reports whether any address has the field.
func (d *Databases) Has(field Field) bool {
	for _, f := range d.all() {
		if f.current.Load().has[field] {
			return true
		}
	}
	return false
}

// Lookup returns the field of an address, or "" if it is unknown.
func (d *Databases) Lookup(field Field, a netip.Addr) string {
	for _, f := range d.all() {
		if value := f.current.Load().lookup(field, a.Unmap()); value != "" {
			return value
		}
	}
	return ""
}

// Refresh reads the files that have changed and settled. One that cannot be used
// is reported once, and its old content stays.
func (d *Databases) Refresh() (changed bool, err error) {
	for _, f := range d.all() {
		fileChanged, fileErr := f.Refresh(f.load)
		changed, err = changed || fileChanged, errors.Join(err, fileErr)
	}
	return changed, err
}

func (d *Databases) all() []*file {
	if d == nil {
		return nil
	}
	return d.files
}
