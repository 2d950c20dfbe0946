package statefile

import (
	"encoding/binary"
	"errors"
	"fmt"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/ccguard/ccguard/internal/requests/key"
)

// A journal is a bucket of sealed blocks of records, numbered in the order in
// which they were written. A write only adds to its end, and so costs the same
// however much it holds.
type journal []byte

// blockBytes is about the most that a block holds. Small blocks fit the gaps that others have left in the file.
const blockBytes = 16000

func (j journal) append(tx *bolt.Tx, blocks [][]byte) error {
	bucket, err := tx.CreateBucketIfNotExists(j)
	if err != nil {
		return err
	}
	bucket.FillPercent = 1
	for _, block := range blocks {
		number, err := bucket.NextSequence()
		if err != nil {
			return err
		}
		if err := bucket.Put(binary.BigEndian.AppendUint64(nil, number), seal(block)); err != nil {
			return err
		}
	}
	return nil
}

func (j journal) clear(tx *bolt.Tx) error {
	if err := tx.DeleteBucket(j); !errors.Is(err, bolterrors.ErrBucketNotFound) {
		return err
	}
	return nil
}

// verify checks the blocks' checksums, and that none is missing. Only in version 1 may a journal that has had blocks be empty.
func (j journal) verify(tx *bolt.Tx, version int) error {
	bucket := tx.Bucket(j)
	if bucket == nil {
		return nil
	}
	var last uint64
	err := bucket.ForEach(func(name, value []byte) error {
		if len(name) != 8 || last != 0 && binary.BigEndian.Uint64(name) != last+1 {
			return fmt.Errorf("the blocks of %s are out of order", j)
		}
		last = binary.BigEndian.Uint64(name)
		_, err := unseal(value)
		return err
	})
	if err == nil && last != bucket.Sequence() && (last != 0 || version > 1) {
		return fmt.Errorf("%s lacks its last blocks", j)
	}
	return err
}

// decrypted is each for an encrypted journal. The cipher is nil in version 1.
func (j journal) decrypted(tx *bolt.Tx, cipher *key.Cipher, visit func(block []byte) error) error {
	return j.each(tx, func(block []byte) (err error) {
		if cipher != nil {
			if block, err = cipher.Open(block); err != nil {
				return err
			}
		}
		return visit(block)
	})
}

// each visits the blocks, oldest first. They are valid as long as tx.
func (j journal) each(tx *bolt.Tx, visit func(block []byte) error) error {
	bucket := tx.Bucket(j)
	if bucket == nil {
		return nil
	}
	return bucket.ForEach(func(_, value []byte) error {
		block, err := unseal(value)
		if err != nil {
			return err
		}
		return visit(block)
	})
}

// dropThrough deletes the blocks up to a number.
func (j journal) dropThrough(tx *bolt.Tx, number uint64) error {
	cursor := tx.Bucket(j).Cursor()
	for name, _ := cursor.First(); name != nil && binary.BigEndian.Uint64(name) <= number; name, _ = cursor.Seek(name) {
		if err := cursor.Delete(); err != nil {
			return err
		}
	}
	return nil
}

// blocks are records on their way to a journal.
type blocks struct {
	list  [][]byte
	bytes int
}

func (b *blocks) encrypted(cipher *key.Cipher) (list [][]byte) {
	for _, block := range b.list {
		list = append(list, cipher.Seal(block))
	}
	return list
}

func (b *blocks) add(record []byte) {
	if len(b.list) == 0 || len(b.list[len(b.list)-1])+len(record) > blockBytes {
		b.list = append(b.list, make([]byte, 0, blockBytes))
	}
	last := &b.list[len(b.list)-1]
	*last, b.bytes = append(*last, record...), b.bytes+len(record)
}
