// Package cli holds the commands that `ccguard` and `caddy ccguard` share.
package cli

import (
	"github.com/spf13/cobra"

	"github.com/ccguard/ccguard/internal/language/config"
)

// Host is what differs between the programs that offer these commands.
type Host struct {
	// LoadConfig reads the file that --config names. The result may include a
	// Caddyfile's inline policies, which pass Policy.Validate and not Config.Validate.
	LoadConfig func(path string) (*config.Config, error)
	// Admin is the default of --admin: "host:port" or "unix/<path>". Empty means
	// that of `ccguard serve`.
	Admin string
	// Standalone says that a config is for `ccguard serve`, which has listeners by default.
	Standalone bool
}

// Commands returns every command but `serve`.
func Commands(h Host) []*cobra.Command {
	var all []*cobra.Command
	all = append(all, checkCommand(h), versionCommand())
	all = append(all, replayCommand(h), suggestCommand())
	all = append(all, adminCommands(h)...)
	return all
}
