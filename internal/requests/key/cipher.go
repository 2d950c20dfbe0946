package key

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
)

// Cipher encrypts what leaves the process. Anybody can compute a plain digest, and so
// test guesses at the password behind it. Only memory has those, so a change of cipher loses no count.
type Cipher struct {
	secret []byte
	id     string
	digest cipher.Block
	short  cipher.Block
	box    cipher.AEAD
}

// SecretSize is the length of NewSecret.
const SecretSize = 32

// NewSecret returns a random one for NewCipher.
func NewSecret() []byte {
	secret := make([]byte, SecretSize)
	_, _ = rand.Read(secret) // documented never to fail
	return secret
}

// NewCipher returns the cipher of a secret that cannot be guessed.
func NewCipher(secret []byte) *Cipher {
	// None of these fails at such lengths.
	derive := func(use string) []byte {
		k, _ := hkdf.Key(sha256.New, secret, nil, "ccguard "+use, 32)
		return k
	}
	c := &Cipher{secret: secret, id: hex.EncodeToString(derive("id")[:8])}
	c.digest, _ = aes.NewCipher(derive("digest"))
	c.short, _ = aes.NewCipher(derive("short digest"))
	block, _ := aes.NewCipher(derive("box"))
	c.box, _ = cipher.NewGCMWithRandomNonce(block)
	return c
}

// Secret returns what NewCipher was given.
func (c *Cipher) Secret() []byte { return c.secret }

// ID tells ciphers apart, and is no secret.
func (c *Cipher) ID() string { return c.id }

// IsDigest reports whether k was made by FromDigest.
func (k Key) IsDigest() bool { return k.form == digestForm }

// Encrypt returns another digest for a digest, always the same. Any other key stays as it is.
func (c *Cipher) Encrypt(k Key) Key { return permute(k, c.digest.Encrypt) }

// Decrypt undoes Encrypt.
func (c *Cipher) Decrypt(k Key) Key { return permute(k, c.digest.Decrypt) }

func permute(k Key, step func(dst, src []byte)) Key {
	if !k.IsDigest() {
		return k
	}
	b := k.bytes()
	step(b[:], b[:])
	return FromDigest(b)
}

// rounds is as many as the Feistel network of NIST's FF1 has.
const rounds = 10

// Encrypt64 is Encrypt for a digest of 64 bits.
func (c *Cipher) Encrypt64(n uint64) uint64 {
	return c.feistel(n, func(round byte) byte { return round })
}

// Decrypt64 undoes Encrypt64.
func (c *Cipher) Decrypt64(n uint64) uint64 {
	return c.feistel(n, func(round byte) byte { return rounds - 1 - round })
}

func (c *Cipher) feistel(n uint64, order func(round byte) byte) uint64 {
	left, right := uint32(n>>32), uint32(n)
	var b [aes.BlockSize]byte
	for round := range byte(rounds) {
		b = [aes.BlockSize]byte{4: order(round)}
		binary.BigEndian.PutUint32(b[:], right)
		c.short.Encrypt(b[:], b[:])
		left, right = right, left^binary.BigEndian.Uint32(b[:])
	}
	return uint64(right)<<32 | uint64(left)
}

// Seal encrypts and authenticates any bytes.
func (c *Cipher) Seal(plain []byte) []byte { return c.box.Seal(nil, nil, plain, nil) }

// Open undoes Seal. It fails for what another cipher has sealed.
func (c *Cipher) Open(sealed []byte) ([]byte, error) { return c.box.Open(nil, nil, sealed, nil) }
