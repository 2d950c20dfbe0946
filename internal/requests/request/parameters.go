package request

// AppendParameters appends "&name&" for the first name in the query, and "name&" for each
// further one, as far as they fit in dst's capacity.
func (r *Request) AppendParameters(dst []byte) []byte {
	for name, _, rest, ok := nextPair(r.RawQuery()); ok; name, _, rest, ok = nextPair(rest) {
		if len(dst)+len(name)+len("&&") > cap(dst) {
			break
		}
		if len(dst) == 0 {
			dst = append(dst, '&')
		}
		dst = append(append(dst, unescapeQuery(name)...), '&')
	}
	return dst
}
