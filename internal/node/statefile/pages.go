package statefile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

// bbolt believes what its pages say. One wrong byte can make it loop or
// allocate until the process dies, which no recover catches, and its own
// Tx.Check is no safer. So a file's structure is checked here before bbolt may
// follow it. The layout, in the machine's byte order:
//
//	page      id:8 kind:2 count:2 overflow:4, then count elements
//	branch    offset:4 keySize:4 child:8
//	leaf      flags:4 offset:4 keySize:4 valueSize:4   (offset is from the element)
//	free      id:8; with a count of 0xFFFF the first is the real count
//	bucket    root:8 sequence:8, then a leaf page if root is 0   (a leaf's value)
//	meta      a page header, 16 bytes, a bucket, freelist:8 pages:8 transaction:8
const (
	headerSize  = 16
	elementSize = 16
	bucketSize  = 16

	branchKind   = 0x01
	leafKind     = 0x02
	freelistKind = 0x10
	bucketFlag   = 0x01
	longFreelist = 0xFFFF

	metaPages       = 2
	metaRoot        = 32
	metaFreelist    = 48
	metaPageCount   = 56
	metaTransaction = 64
	metaSize        = 72
)

var errBounds = errors.New("a page points outside itself")

func u16(b []byte, at uint64) uint64 { return uint64(binary.NativeEndian.Uint16(b[at:])) }
func u32(b []byte, at uint64) uint64 { return uint64(binary.NativeEndian.Uint32(b[at:])) }
func u64(b []byte, at uint64) uint64 { return binary.NativeEndian.Uint64(b[at:]) }

// survey checks that each page is inside the file and is referred to once, so
// that every walk over the pages ends.
type survey struct {
	file     io.ReaderAt
	pageSize uint64
	claimed  []bool
}

// checkPages checks the file as of the transaction whose meta page bbolt accepted.
func checkPages(file io.ReaderAt, size, pageSize, transaction uint64) error {
	meta := make([]byte, metaSize)
	for id := range uint64(metaPages) {
		if _, err := file.ReadAt(meta, int64(id*pageSize)); err != nil {
			return err
		}
		if u64(meta, metaTransaction) == transaction {
			break
		}
	}
	pages := u64(meta, metaPageCount)
	if pageSize < metaSize || pages > size/pageSize {
		return errors.New("it is cut short")
	}
	s := survey{file, pageSize, make([]bool, pages)}
	if err := s.freelist(u64(meta, metaFreelist)); err != nil {
		return err
	}
	return s.tree(u64(meta, metaRoot), new([]byte))
}

func (s *survey) claim(id uint64) error {
	if id < metaPages || id >= uint64(len(s.claimed)) || s.claimed[id] {
		return fmt.Errorf("page %d is out of range or has two uses", id)
	}
	s.claimed[id] = true
	return nil
}

// read claims and returns a page with its overflow.
func (s *survey) read(id uint64) ([]byte, error) {
	var page []byte
	for next, last := id, id; next <= last; next++ {
		if err := s.claim(next); err != nil {
			return nil, err
		}
		page = append(page, make([]byte, s.pageSize)...)
		if _, err := s.file.ReadAt(page[(next-id)*s.pageSize:], int64(next*s.pageSize)); err != nil {
			return nil, err
		}
		last = id + u32(page, 12)
	}
	if u64(page, 0) != id {
		return nil, fmt.Errorf("page %d has another's number", id)
	}
	return page, nil
}

func (s *survey) freelist(id uint64) error {
	page, err := s.read(id)
	if err != nil {
		return err
	}
	count, ids := u16(page, 10), page[headerSize:]
	if count == longFreelist {
		count, ids = u64(ids, 0), ids[8:]
	}
	if u16(page, 8) != freelistKind || count > uint64(len(ids))/8 {
		return errBounds
	}
	for i := range count {
		if err := s.claim(u64(ids, 8*i)); err != nil {
			return err
		}
	}
	return nil
}

// tree checks the pages under id. last is the latest key seen in their bucket.
func (s *survey) tree(id uint64, last *[]byte) error {
	page, err := s.read(id)
	if err != nil {
		return err
	}
	return s.node(page, last)
}

func (s *survey) node(page []byte, last *[]byte) error {
	kind, count, size := u16(page, 8), u16(page, 10), uint64(len(page))
	if kind != leafKind && (kind != branchKind || count == 0) || headerSize+count*elementSize > size {
		return errBounds
	}
	for i := range count {
		at := headerSize + i*elementSize
		start, keySize, valueSize := at+u32(page, at), u32(page, at+4), uint64(0)
		if kind == leafKind {
			start, keySize, valueSize = at+u32(page, at+4), u32(page, at+8), u32(page, at+12)
		}
		if start+keySize+valueSize > size {
			return errBounds
		}
		key, value := page[start:][:keySize], page[start+keySize:][:valueSize]
		if keySize == 0 || bytes.Compare(key, *last) < 0 {
			return errors.New("its keys are out of order")
		}
		*last = key

		var err error
		if kind == branchKind {
			err = s.tree(u64(page, at+8), last)
		} else if u32(page, at)&bucketFlag != 0 {
			err = s.bucket(value)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *survey) bucket(value []byte) error {
	if len(value) >= bucketSize && u64(value, 0) != 0 {
		return s.tree(u64(value, 0), new([]byte))
	}
	if len(value) < bucketSize+headerSize || u16(value, bucketSize+8) != leafKind {
		return errBounds
	}
	return s.node(value[bucketSize:], new([]byte))
}
