// Command ccguard stops HTTP floods behind Envoy, and checks, tries and steers rules.
package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/ccguard/ccguard/internal/language/rulefile"
	"github.com/ccguard/ccguard/internal/tools/cli"
)

func main() {
	root := &cobra.Command{
		Use:           "ccguard",
		Short:         "Stop HTTP floods at the proxy that you already run",
		Version:       cli.Version(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
	})
	root.AddCommand(serveCommand(), reloadCommand())
	root.AddCommand(cli.Commands(cli.Host{LoadConfig: rulefile.Load, Standalone: true})...)
	if err := root.Execute(); err != nil {
		fmt.Fprintln(os.Stderr, "ccguard:", err)
		os.Exit(1)
	}
}
