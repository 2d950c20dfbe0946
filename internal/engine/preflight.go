package engine

import (
	"crypto/sha256"
	"slices"
	"strings"

	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/requests/key"
)

// keyedByURL reports whether a preflight may have the same key as the request
// that it asks about. It has that request's URL, but none of its headers or cookies.
func keyedByURL(r *config.Rule) bool {
	return slices.ContainsFunc(r.Key, func(part string) bool {
		return strings.HasPrefix(part, "query:") || strings.HasPrefix(part, "{")
	})
}

// preflightKey returns the key that counts the preflights of k. They are held to
// the same limit, and use none of k's quota.
func preflightKey(k key.Key) key.Key {
	var buffer [64]byte
	sum := sha256.Sum256(k.Append(append(buffer[:0], "preflight "...)))
	return key.FromDigest([16]byte(sum[:]))
}
