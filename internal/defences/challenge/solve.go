package challenge

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
)

// Solve does what a browser does with a challenge page, and returns the pass.
func Solve(page []byte) (*http.Cookie, error) {
	_, rest, found := bytes.Cut(page, []byte(challengeAttribute))
	if !found || len(rest) < 2*nonceAt {
		return nil, errors.New("the page holds no challenge")
	}
	var p pass
	if _, err := hex.Decode(p[:], rest[:2*nonceAt]); err != nil {
		return nil, fmt.Errorf("reading the page's challenge: %w", err)
	}
	p.solve()
	return &http.Cookie{Name: CookieName, Value: hex.EncodeToString(p[:])}, nil
}

// solve raises the nonce to the next one that solves the challenge.
func (p *pass) solve() {
	for {
		binary.BigEndian.PutUint64(p[nonceAt:], binary.BigEndian.Uint64(p[nonceAt:])+1)
		if p.solved() {
			return
		}
	}
}
