package main

// Mozilla's certificate authorities, for a system that has none, such as the image. Caddy does the same.
import _ "golang.org/x/crypto/x509roots/fallback"
