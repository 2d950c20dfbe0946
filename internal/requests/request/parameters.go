package request

// AppendParameters appends "&name&" for the first name in the query, and "name&" for each
// further one, as far as they fit in dst's capacity. A name without a value starts with "?".
func (r *Request) AppendParameters(dst []byte) []byte {
	for name, value, rest, ok := nextPair(r.RawQuery()); ok; name, value, rest, ok = nextPair(rest) {
		if len(dst)+len(name)+len("&?&") > cap(dst) {
			break
		}
		if len(dst) == 0 {
			dst = append(dst, '&')
		}
		if value == "" || value == "=" { // the padding of base64
			dst = append(dst, '?')
		}
		dst = append(append(dst, unescapeQuery(name)...), '&')
	}
	return dst
}

// FirstParameter returns the name of the query's first parameter that has a value, still escaped, or "".
func (r *Request) FirstParameter() string {
	for name, value, rest, ok := nextPair(r.RawQuery()); ok; name, value, rest, ok = nextPair(rest) {
		if value != "" && value != "=" {
			return name
		}
	}
	return ""
}
