package engine

import "github.com/ccguard/ccguard/internal/requests/key"

// DigestKey encrypts the digests that go to Redis, to logs and to operators. A fleet has one.
type DigestKey struct {
	*key.Cipher
	// Since is when it first became a fleet's, in Unix microseconds, or 0.
	Since int64
}

// DigestKey returns the one in use. It is random until SetDigestKey.
func (e *Engine) DigestKey() *DigestKey {
	if e.digestKey.Load() == nil {
		e.digestKey.CompareAndSwap(nil, &DigestKey{Cipher: key.NewCipher(key.NewSecret())})
	}
	return e.digestKey.Load()
}

// SetDigestKey replaces it.
func (e *Engine) SetDigestKey(secret []byte, since int64) {
	e.digestKey.Store(&DigestKey{key.NewCipher(secret), since})
}
