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
//	meta  "format"           the version, in decimal
//	      "secret"           sealed bytes
//	bans  "<policy> <key>"   a sealed record, in JSON
//	known                    a journal of known.Standing, in its stored form
//	origins                  a journal with a history in each block, in JSON
//
// A bucket may be added within a version, since a reader passes over those that it does not know.
// A sealed value starts with the big-endian CRC-32 of the rest. bbolt checks
// none of its data pages, and one wrong bit could widen a ban to a whole network.
const (
	fileName      = "state.db"
	formatVersion = 1
)

var (
	metaBucket = []byte("meta")
	bansBucket = []byte("bans")
	formatKey  = []byte("format")
	secretKey  = []byte("secret")

	knownJournal   = journal("known")
	originsJournal = journal("origins")
)

// record is a ban as it is stored. Its own type keeps a change in the engine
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

func recordName(b engine.Ban) string { return b.Policy + " " + b.Key.String() }

func encode(b engine.Ban) ([]byte, error) {
	text, err := json.Marshal(record{b.Policy, b.Key, b.Client, b.Rule, b.Until.UTC(), b.Level, b.Forget.UTC()})
	return seal(text), err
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
	if recordName(b) != string(name) {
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
