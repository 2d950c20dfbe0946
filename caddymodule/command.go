package caddymodule

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"regexp"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig"
	caddycmd "github.com/caddyserver/caddy/v2/cmd"
	"github.com/spf13/cobra"

	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/language/rulefile"
	"github.com/ccguard/ccguard/internal/tools/cli"
)

func command() caddycmd.Command {
	return caddycmd.Command{
		Name:  moduleName,
		Short: "Checks and tries ccguard's rules, and steers it during an attack",
		Long:  "--config takes a rule file, a whole Caddyfile or Caddy's JSON. Commands for a running process use Caddy's admin endpoint.",
		CobraFunc: func(cmd *cobra.Command) {
			// Unless a command can run, cobra answers a misspelt subcommand with help and success.
			cmd.Args, cmd.RunE = cobra.NoArgs, func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
			cmd.AddCommand(cli.Commands(cli.Host{LoadConfig: loadConfig, Admin: caddy.DefaultAdminListen})...)
		},
	}
}

// loadConfig reads a rule file, or the named and inline policies of a Caddy config.
func loadConfig(path string) (*config.Config, error) {
	text, err := rulefile.Read(path)
	if err != nil {
		return nil, err
	}
	if filepath.Ext(path) != ".json" {
		if !isCaddyfile(path, text) {
			return rulefile.Parse(path, text)
		}
		if text, _, err = caddyconfig.GetAdapter("caddyfile").Adapt(text, map[string]any{"filename": path}); errors.Is(err, io.EOF) {
			return nil, fmt.Errorf("%s is empty", path)
		} else if err != nil {
			return nil, err
		}
	}
	cfg, err := extract(caddy.RemoveMetaFields(bytes.TrimPrefix(text, []byte("\ufeff"))))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return cfg, nil
}

var (
	directiveLine = regexp.MustCompile(`(?m)^\s*ccguard\s`)
	policyLine    = regexp.MustCompile(`(?m)^\s*policy\s`)
	caddyfileName = regexp.MustCompile(`(?i)^caddyfile|\.caddyfile$`)
)

// isCaddyfile goes by content where it can, since a rule file may be named like
// the Caddyfile that imports it, and otherwise by Caddy's convention for names.
func isCaddyfile(path string, text []byte) bool {
	return directiveLine.Match(text) || !policyLine.Match(text) && caddyfileName.MatchString(filepath.Base(path))
}
