package protect

import "strings"

// Kind names the requests that probably cost the origin alike. It is the same in every process.
type Kind struct {
	// Fine is a digest of the method, the first three path segments, the extension,
	// and whether there is a query. Coarse has the path's depth in place of its
	// second and third segments, and stands in while Fine is rare.
	Fine, Coarse uint64
}

const (
	fineSegments = 3
	// A segment longer than longestWord is taken for an id or a title.
	longestWord      = 20
	longestExtension = 6
)

// digest is FNV-1a over ASCII text, whatever its case.
type digest uint64

func (d digest) add(text string) digest {
	const prime = 0x100000001b3
	for i := range min(len(text), longestWord) {
		d = (d ^ digest(text[i]|0x20)) * prime
	}
	return d * prime
}

// KindOf returns the kind of a request with a normalised path.
func KindOf(method, path string, hasQuery bool) Kind {
	d := digest(0xcbf29ce484222325).add(method)
	if hasQuery {
		d = d.add("?")
	}
	path = strings.TrimPrefix(path, "/")
	name := strings.LastIndexByte(path, '/') + 1
	if dot := strings.LastIndexByte(path[name:], '.'); dot >= 0 && len(path)-name-dot <= longestExtension {
		// The files of one folder are alike. Those at the top are often programs of their own.
		if d = d.add(path[name+dot:]); name > 0 {
			path = path[:name]
		}
	}
	first, rest, more := strings.Cut(path, "/")
	fine := d.add(foldID(first))
	coarse := fine
	for depth := 1; more && depth < fineSegments; depth++ {
		var segment string
		segment, rest, more = strings.Cut(rest, "/")
		fine, coarse = fine.add(foldID(segment)), coarse.add("*")
	}
	return Kind{uint64(fine), uint64(coarse)}
}

// foldID returns "*" for a segment that names an item and not a function of the site.
func foldID(segment string) string {
	if len(segment) > longestWord {
		return "*"
	}
	hyphens := 0
	for i := range len(segment) {
		c := segment[i]
		if c == '-' {
			hyphens++
		}
		if version := i == 1 && segment[0] == 'v' && len(segment) == 2; c >= 0x80 || hyphens == 2 || c-'0' <= 9 && !version {
			return "*"
		}
	}
	return segment
}

// patternSegments is how many of a path's segments a pattern spells out.
const patternSegments = 2

// AppendPattern writes a request's kind for people, as in "/repo.git/blame/*" or "POST /?s=".
// The parameter may be empty. It stops when dst is full.
func AppendPattern(dst []byte, method, path, parameter string) []byte {
	add := func(texts ...string) {
		for _, s := range texts {
			dst = append(dst, s[:min(len(s), cap(dst)-len(dst))]...)
		}
	}
	if method != "GET" && method != "" {
		add(foldID(method), " ")
	}
	rest, more := strings.TrimPrefix(path, "/"), true
	for depth := 0; more; depth++ {
		var segment string
		segment, rest, more = strings.Cut(rest, "/")
		if depth == patternSegments && (segment != "" || more) {
			add("/*")
			return dst
		}
		// As in a Kind, the files of one folder are alike.
		if dot := strings.LastIndexByte(segment, '.'); depth > 0 && !more && dot >= 0 && len(segment)-dot <= longestExtension {
			add("/*", segment[dot:])
			return dst
		}
		add("/", foldID(segment))
	}
	if parameter != "" {
		add("?", foldID(parameter), "=")
	}
	return dst
}
