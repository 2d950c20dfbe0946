// Package e2e holds the tests that drive real Caddy, Envoy, Redis and Chromium.
package e2e
