package protect

import (
	"encoding/base64"
	"encoding/binary"
	"errors"

	"github.com/ccguard/ccguard/internal/defences/known"
)

// Receipt is all that a report needs to know of an admitted request, so nothing
// is kept for one whose report never comes.
type Receipt struct {
	instance      uint32
	place, serial uint32
	kind          Kind
	ids           Identities
}

const receiptBytes = 3*4 + 5*8

// Append appends the receipt in URL-safe base64.
func (rc *Receipt) Append(dst []byte) []byte {
	le := binary.LittleEndian
	b := make([]byte, 0, receiptBytes)
	for _, n := range [...]uint32{rc.instance, rc.place, rc.serial} {
		b = le.AppendUint32(b, n)
	}
	for _, n := range [...]uint64{rc.kind.Fine, rc.kind.Coarse, uint64(rc.ids.Address), uint64(rc.ids.Pass), uint64(rc.ids.Session)} {
		b = le.AppendUint64(b, n)
	}
	return base64.RawURLEncoding.AppendEncode(dst, b)
}

var errReceipt = errors.New("malformed lease")

// Parse reads what Append wrote.
func (rc *Receipt) Parse(text string) error {
	if len(text) != base64.RawURLEncoding.EncodedLen(receiptBytes) {
		return errReceipt
	}
	var buffer [receiptBytes]byte
	b, err := base64.RawURLEncoding.AppendDecode(buffer[:0], []byte(text))
	if err != nil || len(b) != receiptBytes {
		return errReceipt
	}
	le := binary.LittleEndian
	*rc = Receipt{
		instance: le.Uint32(b), place: le.Uint32(b[4:]), serial: le.Uint32(b[8:]),
		kind: Kind{le.Uint64(b[12:]), le.Uint64(b[20:])},
		ids:  Identities{known.ID(le.Uint64(b[28:])), known.ID(le.Uint64(b[36:])), known.ID(le.Uint64(b[44:]))},
	}
	return nil
}
