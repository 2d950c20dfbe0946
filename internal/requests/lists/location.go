package lists

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"os"
	"regexp"
	"strings"
)

// A location says where a list is: a path or a URL, and perhaps #member.

var urlStart = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9+.-]+://`)

// IsURL reports whether a location is a URL and not a path.
func IsURL(location string) bool { return urlStart.MatchString(location) }

// CheckURL refuses a URL that a list may not come from. Its errors do not repeat the URL.
func CheckURL(raw string) error {
	u, err := url.Parse(raw)
	switch {
	case strings.Contains(raw, "{env."):
		return errors.New("a list's URL does not expand {env.NAME}; write {$NAME}")
	case err != nil || u.Hostname() == "":
		return errors.New("this is not a valid URL; write one such as https://example.com/list.txt")
	case u.Scheme != "https" && (u.Scheme != "http" || !IsLoopback(u)):
		return errors.New("a list's URL must start with https://, or with http:// if its host is loopback")
	}
	return nil
}

// IsLoopback reports whether a URL names this machine.
func IsLoopback(u *url.URL) bool {
	addr, _ := netip.ParseAddr(u.Hostname())
	return addr.IsLoopback() || u.Hostname() == "localhost"
}

// cutMember parts a location from its #member. A file may have # in its name.
func cutMember(location string) (source, member string) {
	if IsURL(location) {
		source, member, _ = strings.Cut(location, "#")
		return source, member
	}
	at := strings.LastIndexByte(location, '#')
	if _, err := os.Lstat(location); err == nil || at < 0 || strings.Contains(location[at:], "/") {
		return location, ""
	}
	return location[:at], location[at+1:]
}

// Name returns what a location may be called in a log. A URL can have a secret
// in its user, path or query, so a digest stands for those.
func Name(location string) string {
	if !IsURL(location) {
		return location
	}
	source, member := cutMember(location)
	site := "the URL "
	if u, err := url.Parse(source); err == nil {
		site = u.Scheme + "://" + u.Host + "/"
	}
	return strings.TrimSuffix(site+"…"+digest(source)[:6]+"#"+member, "#")
}

func digest(s string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(s))) }
