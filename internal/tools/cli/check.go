package cli

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/node"
)

func checkCommand(h Host) *cobra.Command {
	var path string
	cmd := &cobra.Command{
		Use:   "check --config FILE",
		Short: "Validate rules and print them in plain words",
		Long: "Check loads the rules, and the lists, certificates and environment variables that they name, as a start would.\n" +
			"It binds no port, and touches neither state_dir nor Redis. Warnings go to standard error and leave the exit status 0.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, err := h.LoadConfig(path)
			if err != nil {
				return err
			}
			if h.Standalone {
				cfg = cfg.Standalone()
			}
			if err := rehearse(cfg); err != nil {
				return err
			}
			if _, err := io.WriteString(cmd.OutOrStdout(), describeConfig(cfg)+"\n"+path+" is valid.\n"); err != nil {
				return err
			}
			for _, warning := range configWarnings(cfg) {
				cmd.PrintErrln("warning:", warning)
			}
			return nil
		},
	}
	cmd.Flags().StringVar(&path, "config", "", "the rule file")
	cobra.CheckErr(cmd.MarkFlagRequired("config"))
	return cmd
}

// rehearse stages cfg on a node that is never started.
func rehearse(cfg *config.Config) error {
	named, inline := cfg.SplitInline()
	load, err := node.New(node.Options{}).Stage(named)
	if err != nil {
		return err
	}
	defer load.Release()
	for _, p := range inline {
		if _, err := load.AddGuard(p); err != nil {
			return fmt.Errorf("inline %w", err)
		}
	}
	return nil
}
