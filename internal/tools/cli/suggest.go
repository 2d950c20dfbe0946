package cli

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/tools/suggest"
)

func suggestCommand() *cobra.Command {
	var trusted []string
	cmd := &cobra.Command{
		Use:   "suggest LOG...",
		Short: "Print a rule file that fits the traffic in access logs",
		Long: `Prints a rule file that leaves room for the ordinary traffic in access logs, with a
comment on each number. Attacks in the logs do not raise the limits.

` + logsHelp,
		Example: "  ccguard suggest /var/log/nginx/access.log* > ccguard.conf",
		RunE:    func(cmd *cobra.Command, paths []string) error { return runSuggest(cmd, paths, trusted) },
	}
	cmd.Flags().StringSliceVar(&trusted, "trusted-proxies", nil, "networks whose X-Forwarded-For is believed, besides private ones")
	addLogFlags(cmd)
	return cmd
}

func runSuggest(cmd *cobra.Command, paths, trusted []string) error {
	networks, err := config.ParsePrefixes(strings.Fields(strings.Join(trusted, " "))...)
	if err != nil {
		return fmt.Errorf("--trusted-proxies: %w", err)
	}
	logs, err := openLogs(cmd, paths)
	if err != nil {
		return err
	}
	defer logs.close()
	logs.showProgress(cmd.ErrOrStderr())
	suggestion, err := suggest.Run(logs.sources, networks)
	logs.endProgress()
	if err != nil {
		return err
	}
	// On a terminal the file's own comments show them.
	if !isTerminal(cmd.OutOrStdout()) {
		for _, warning := range suggestion.Warnings {
			fmt.Fprintln(cmd.ErrOrStderr(), "warning:", warning)
		}
	}
	_, err = io.WriteString(cmd.OutOrStdout(), suggestion.File)
	return err
}
