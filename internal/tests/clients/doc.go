// Package clients tests that the shipped rules serve real programs and a real
// browser, through Caddy and Envoy, in peace and in a flood.
package clients
