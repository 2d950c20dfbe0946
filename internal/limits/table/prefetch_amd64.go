package table

// prefetch asks for the 64 bytes at any address, mapped or not.
func prefetch(address uintptr)
