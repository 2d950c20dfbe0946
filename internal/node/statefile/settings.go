package statefile

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"

	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/node/atomicfile"
	"github.com/ccguard/ccguard/internal/requests/key"
)

// settings is all that the file has beside its journals.
type settings struct {
	Secret []byte `json:"secret,omitempty"`
	// These two are an engine.DigestKey.
	DigestKey []byte `json:"digest_key"`
	Since     int64  `json:"since,omitempty"`
	// Modes has the operator's word on the attack state, by policy. That under "" is older than the others.
	Modes map[string]string `json:"modes,omitempty"`
}

// SetSecret queues the secret.
func (s *Store) SetSecret(secret []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.secret = secret
}

func (s *Store) noteMode(policy string, mode engine.Mode) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if policy == "" || s.modes == nil {
		s.modes = map[string]string{}
	}
	s.modes[policy] = mode.String()
}

func (s *Store) settings() settings {
	s.mu.Lock()
	defer s.mu.Unlock()
	k := s.engine.DigestKey()
	return settings{s.secret, k.Secret(), k.Since, maps.Clone(s.modes)}
}

// restoreSettings leaves alone what has been set since the process started.
func (s *Store) restoreSettings(held settings) {
	if held.DigestKey != nil && s.engine.DigestKey().Since == 0 {
		s.engine.SetDigestKey(held.DigestKey, held.Since)
	}
	s.mu.Lock()
	if s.secret == nil {
		s.secret = held.Secret
	}
	untouched := s.modes == nil
	s.mu.Unlock()
	for _, policy := range slices.Sorted(maps.Keys(held.Modes)) {
		if mode, err := engine.ParseMode(held.Modes[policy]); untouched && err == nil && s.engine.SetAttack(policy, mode, true) == nil {
			s.noteMode(policy, mode)
		}
	}
}

var errKey = errors.New("it cannot be read without the " + keyName + " that it was written with; put that beside it, or move it away and a new one is started")

// readKey returns the cipher of a key file. If there is none and create is set, it makes one.
func readKey(path string, create bool) (*key.Cipher, error) {
	text, err := os.ReadFile(path)
	switch {
	case errors.Is(err, fs.ErrNotExist) && create:
		cipher := key.NewCipher(key.NewSecret())
		return cipher, keepKey(path, cipher)
	case errors.Is(err, fs.ErrNotExist):
		return nil, errKey
	case err != nil:
		return nil, err
	}
	secret, err := hex.DecodeString(string(bytes.TrimSpace(text)))
	if err != nil || len(secret) != key.SecretSize {
		return nil, fmt.Errorf("%w (%s must hold %d hex digits; move it away too)", errKey, path, 2*key.SecretSize)
	}
	return key.NewCipher(secret), nil
}

// keepKey writes the key file if there is none.
func keepKey(path string, cipher *key.Cipher) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return atomicfile.Write(path, fmt.Appendf(nil, "%x\n", cipher.Secret()))
}
