package protect

import (
	"encoding/base64"
	"encoding/binary"
	"errors"

	"github.com/ccguard/ccguard/internal/defences/known"
)

// Receipt is all that a report needs to know of an admitted request, so that any node can learn from it.
type Receipt struct {
	// origin is the Origin's name, and instance its id.
	origin, instance uint32
	slot, serial     uint32
	kind             Kind
	ids              Identities
	rank             Rank
	// bulk means that it counts against the limit, and unqueued that it met few other requests.
	page, bulk, unqueued bool
}

const receiptBytes = 4*4 + 5*8 + 1

// The last byte has the rank, and these bits above it.
const (
	pageBit = 1 << (iota + 4)
	bulkBit
	unqueuedBit
)

func bit(set bool, b byte) byte {
	if set {
		return b
	}
	return 0
}

// Append appends the receipt in URL-safe base64.
func (rc *Receipt) Append(dst []byte) []byte {
	le := binary.LittleEndian
	b := make([]byte, 0, receiptBytes)
	for _, n := range [...]uint32{rc.origin, rc.instance, rc.slot, rc.serial} {
		b = le.AppendUint32(b, n)
	}
	for _, n := range [...]uint64{rc.kind.Fine, rc.kind.Coarse, uint64(rc.ids.Address), uint64(rc.ids.Pass), uint64(rc.ids.Session)} {
		b = le.AppendUint64(b, n)
	}
	b = append(b, byte(rc.rank)|bit(rc.page, pageBit)|bit(rc.bulk, bulkBit)|bit(rc.unqueued, unqueuedBit))
	return base64.RawURLEncoding.AppendEncode(dst, b)
}

var errReceipt = errors.New("malformed receipt")

// Parse reads what Append wrote.
func (rc *Receipt) Parse(text string) error {
	if len(text) != base64.RawURLEncoding.EncodedLen(receiptBytes) {
		return errReceipt
	}
	var buffer [receiptBytes]byte
	b, err := base64.RawURLEncoding.AppendDecode(buffer[:0], []byte(text))
	if err != nil || len(b) != receiptBytes || Rank(b[receiptBytes-1]%pageBit) >= Ranks {
		return errReceipt
	}
	le, last := binary.LittleEndian, b[receiptBytes-1]
	*rc = Receipt{
		origin: le.Uint32(b), instance: le.Uint32(b[4:]), slot: le.Uint32(b[8:]), serial: le.Uint32(b[12:]),
		kind: Kind{le.Uint64(b[16:]), le.Uint64(b[24:])},
		ids:  Identities{known.ID(le.Uint64(b[32:])), known.ID(le.Uint64(b[40:])), known.ID(le.Uint64(b[48:]))},
		rank: Rank(last % pageBit), page: last&pageBit != 0, bulk: last&bulkBit != 0, unqueued: last&unqueuedBit != 0,
	}
	return nil
}
