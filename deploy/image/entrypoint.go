// Entrypoint starts the image, which has no shell: the hop if there are no arguments, and otherwise ccguard.
package main

import (
	"log"
	"os"
	"syscall"
)

func main() {
	log.SetFlags(0)
	args := os.Args[1:]
	command := append([]string{"/usr/bin/ccguard"}, args...)
	switch {
	case len(args) == 0 && os.Getenv("CCGUARD_UPSTREAM") == "":
		log.Fatal("ccguard: set CCGUARD_UPSTREAM to the application's host:port, or give the argument `serve` to answer Envoy")
	case len(args) == 0:
		command = []string{"/usr/bin/ccguard-caddy", "run", "--config", "/etc/ccguard/hop.Caddyfile"}
	case args[0] == "serve": // a later --config wins
		command = append([]string{command[0], "serve", "--config", "/etc/ccguard/serve.conf"}, args[1:]...)
	}
	log.Fatalf("ccguard: starting %s: %v", command[0], syscall.Exec(command[0], command, os.Environ()))
}
