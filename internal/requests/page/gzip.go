package page

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"hash/crc32"
	"strings"

	"github.com/ccguard/ccguard/internal/requests/request"
)

// Packed is the constant start of a page, compressed beforehand. Go's HTTP/1.1 server needs a
// second system call for a response over 4 KiB, which costs more than all the rest of a refusal.
type Packed struct {
	Text string
	// gzip is a stream of Text that lacks its last block and its trailer.
	gzip []byte
	crc  uint32
}

// Pack compresses the start of a page.
func Pack(text string) *Packed {
	// The level is valid, and a Buffer takes all that it is given.
	var packed bytes.Buffer
	w, _ := gzip.NewWriterLevel(&packed, gzip.BestCompression)
	_, _ = w.Write([]byte(text))
	_ = w.Flush()
	return &Packed{text, packed.Bytes(), crc32.ChecksumIEEE([]byte(text))}
}

// AppendGzip appends a page that starts with Text, as gzip. The rest must be under 64 KiB, and is not compressed.
func (p *Packed) AppendGzip(dst, page []byte) []byte {
	const lastStoredBlock = 1
	le, rest := binary.LittleEndian, page[len(p.Text):]
	dst = append(append(dst, p.gzip...), lastStoredBlock)
	dst = le.AppendUint16(le.AppendUint16(dst, uint16(len(rest))), ^uint16(len(rest)))
	dst = le.AppendUint32(append(dst, rest...), crc32.Update(p.crc, crc32.IEEETable, rest))
	return le.AppendUint32(dst, uint32(len(page)))
}

var acceptEncoding = request.HeaderName("Accept-Encoding")

// TakesGzip reports whether r names gzip as browsers do, with no weight.
func TakesGzip(r *request.Request) bool {
	_, after, found := strings.Cut(r.Header(acceptEncoding), "gzip")
	return found && (after == "" || after[0] == ',')
}
