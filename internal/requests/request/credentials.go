package request

import (
	"slices"
	"strings"
)

// schemes are those that are not usually spelt as one capitalised word.
var schemes = []string{"ApiKey", "AWS", "AWS4-HMAC-SHA256", "DPoP", "JWT", "NTLM", "OAuth", "SharedKey"}

func (n Name) holdsCredentials() bool {
	return n.Lower == "authorization" || n.Lower == "proxy-authorization"
}

// normaliseCredentials gives "<scheme> <secret>" the scheme's usual spelling and
// one space. Origins take every spelling for the same, so each must not have a quota of its own.
func normaliseCredentials(value string) string {
	end := strings.IndexAny(value, " \t")
	if end <= 0 {
		return value
	}
	written, secret := value[:end], trimBlanks(value[end:])
	scheme := usualSpelling(written)
	if scheme == written && value[end] == ' ' && len(value) == end+1+len(secret) {
		return value
	}
	return scheme + " " + secret
}

func usualSpelling(scheme string) string {
	if i := slices.IndexFunc(schemes, func(s string) bool { return strings.EqualFold(s, scheme) }); i >= 0 {
		return schemes[i]
	}
	first, rest := strings.ToUpper(scheme[:1]), strings.ToLower(scheme[1:])
	if first == scheme[:1] && rest == scheme[1:] {
		return scheme
	}
	return first + rest
}
