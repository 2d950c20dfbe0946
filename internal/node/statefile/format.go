package statefile

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"hash/crc32"
	"net/netip"
	"time"

	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/requests/key"
)

// The file is a bbolt database with these buckets:
//
//	meta  "format"    the version, in decimal
//	      "settings"  sealed and encrypted JSON
//	banlog            an encrypted journal of bans, as pack writes them
//	known             an encrypted journal of known.Reputation, in its stored form
//	quotas            an encrypted journal of the counts of `quota` rules, as packQuota writes them
//	origins           a journal with a history in each block, in JSON
//
// The key is in a file of its own, since the digests of passwords are among those records.
// A sealed value starts with the big-endian CRC-32 of the rest. bbolt checks
// none of its data pages, and one wrong bit could widen a ban to a whole network.
//
// Version 1 encrypts nothing, may lack any journal, and has shorter counts. In place of "settings" it has
// a sealed "secret". Its bucket bans has sealed records in JSON, under "<policy> <key>".
const (
	fileName      = "state.db"
	keyName       = "state.key"
	formatVersion = 2
)

var (
	metaBucket  = []byte("meta")
	bansBucket  = []byte("bans")
	formatKey   = []byte("format")
	secretKey   = []byte("secret")
	settingsKey = []byte("settings")

	bansJournal    = journal("banlog")
	knownJournal   = journal("known")
	quotasJournal  = journal("quotas")
	originsJournal = journal("origins")
	journals       = []journal{bansJournal, knownJournal, quotasJournal, originsJournal}
)

// record is a ban in the bucket bans. Its own type keeps a change in the engine
// from changing the format.
type record struct {
	Policy string     `json:"policy,omitempty"`
	Key    key.Key    `json:"key"`
	Client netip.Addr `json:"client,omitzero"`
	Rule   string     `json:"rule,omitempty"`
	Until  time.Time  `json:"until"`
	Level  int        `json:"level,omitempty"`
	Forget time.Time  `json:"forget"`
}

func decode(name, value []byte) (engine.Ban, error) {
	text, err := unseal(value)
	if err != nil {
		return engine.Ban{}, err
	}
	var r record
	if err := json.Unmarshal(text, &r); err != nil {
		return engine.Ban{}, err
	}
	b := engine.Ban{Policy: r.Policy, Key: r.Key, Client: r.Client, Rule: r.Rule, Until: r.Until, Level: r.Level, Forget: r.Forget}
	if b.Policy+" "+b.Key.String() != string(name) {
		return engine.Ban{}, errors.New("a ban is filed under another's name")
	}
	return b, nil
}

func seal(content []byte) []byte {
	return append(binary.BigEndian.AppendUint32(nil, crc32.ChecksumIEEE(content)), content...)
}

func unseal(value []byte) ([]byte, error) {
	if len(value) < crc32.Size || binary.BigEndian.Uint32(value) != crc32.ChecksumIEEE(value[crc32.Size:]) {
		return nil, errors.New("a checksum is wrong")
	}
	return value[crc32.Size:], nil
}

// pack appends a ban as the journal has it. Times are big-endian Unix nanoseconds,
// level is a uvarint, and so is the length that starts each of the last three:
//
//	key:17 until:8 forget:8 level client policy rule
//
// An unban is a manual ban that ended at time 0.
func pack(to []byte, b engine.Ban) []byte {
	k := b.Key.Pack()
	to = binary.BigEndian.AppendUint64(append(to, k[:]...), uint64(b.Until.UnixNano()))
	to = binary.AppendUvarint(binary.BigEndian.AppendUint64(to, uint64(b.Forget.UnixNano())), uint64(b.Level))
	to = append(append(to, byte(b.Client.BitLen()/8)), b.Client.AsSlice()...)
	to = append(binary.AppendUvarint(to, uint64(len(b.Policy))), b.Policy...)
	return append(binary.AppendUvarint(to, uint64(len(b.Rule))), b.Rule...)
}

var errCutShort = errors.New("a ban is cut short")

// unpack visits the bans that pack has put in a block.
func unpack(block []byte, visit func(engine.Ban)) error {
	const fixed = key.Size + 16
	var b engine.Ban
	for len(block) > fixed {
		b.Key = key.Unpack([key.Size]byte(block))
		b.Until = time.Unix(0, int64(binary.BigEndian.Uint64(block[key.Size:])))
		b.Forget = time.Unix(0, int64(binary.BigEndian.Uint64(block[key.Size+8:])))
		level, n := binary.Uvarint(block[fixed:])
		if n <= 0 {
			return errCutShort
		}
		b.Level, block = int(level), block[fixed+n:]
		var fields [3][]byte
		for i := range fields {
			length, n := binary.Uvarint(block)
			if n <= 0 || length > uint64(len(block)-n) {
				return errCutShort
			}
			fields[i], block = block[n:][:length], block[n:][length:]
		}
		b.Client, _ = netip.AddrFromSlice(fields[0])
		// Most bans have the names of the one before, and can share its strings.
		if b.Policy != string(fields[1]) || b.Rule != string(fields[2]) {
			b.Policy, b.Rule = string(fields[1]), string(fields[2])
		}
		visit(b)
	}
	if len(block) > 0 {
		return errCutShort
	}
	return nil
}
