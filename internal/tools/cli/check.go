package cli

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/language/lint"
	"github.com/ccguard/ccguard/internal/node"
	"github.com/ccguard/ccguard/internal/node/download"
	"github.com/ccguard/ccguard/internal/requests/lists"
)

func checkCommand(h Host) *cobra.Command {
	var path string
	var fetch bool
	cmd := &cobra.Command{
		Use:   "check --config FILE",
		Short: "Validate rules and print them in plain words",
		Long: "Check loads the rules, and the lists, certificates and environment variables that they name, as a start would.\n" +
			"It binds no port, touches neither state_dir nor Redis, and downloads no list without --download.\n" +
			"Warnings go to standard error and leave the exit status 0.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, err := h.LoadConfig(path)
			if err != nil {
				return err
			}
			if h.Standalone {
				cfg = cfg.Standalone()
			}
			named, err := rehearse(cfg)
			if err == nil && fetch {
				err = download.Once(cmd.Context(), named)
			}
			if err != nil {
				return err
			}
			if _, err := io.WriteString(cmd.OutOrStdout(), describeConfig(cfg)+describeLists(named)+"\n"+path+" is valid.\n"); err != nil {
				return err
			}
			for _, warning := range lint.Warnings(cfg, named) {
				cmd.PrintErrln("warning:", warning)
			}
			return nil
		},
	}
	cmd.Flags().StringVar(&path, "config", "", "the rule file")
	cmd.Flags().BoolVar(&fetch, "download", false, "download the lists that have URLs, and check them too")
	cobra.CheckErr(cmd.MarkFlagRequired("config"))
	return cmd
}

// rehearse stages cfg on a node that is never started, and returns its lists.
func rehearse(cfg *config.Config) ([]*lists.List, error) {
	named, inline := cfg.SplitInline()
	load, err := node.New(node.Options{}).Stage(named)
	if err != nil {
		return nil, err
	}
	defer load.Release()
	for _, p := range inline {
		if _, err := load.AddGuard(p); err != nil {
			return nil, fmt.Errorf("inline %w", err)
		}
	}
	return load.Lists(), nil
}
