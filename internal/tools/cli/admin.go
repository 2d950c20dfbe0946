package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"strconv"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/node/admin"
)

// tokenVariable keeps the token out of the command line, which other users can read.
const tokenVariable = "CCGUARD_TOKEN"

// adminCall is one use of a command that talks to a running process.
type adminCall struct {
	client admin.Client
	policy string
	limit  int
	json   bool
}

// adminCommands returns the commands that talk to a running process.
func adminCommands(h Host) []*cobra.Command {
	return []*cobra.Command{
		adminCommand(h, &cobra.Command{
			Use: "status", Short: "Show counts, rules, protect, the attack state, memory and Redis", Args: operands(0),
		}, 0, writeStatus, func(ctx context.Context, c *adminCall, _ []string, reply *admin.Status) error {
			return c.client.Get(ctx, "status", c.query(), reply)
		}),
		topCommand(h),
		incidentsCommand(h),
		whyCommand(h),
		adminCommand(h, &cobra.Command{
			Use: "bans", Short: "List the bans in force", Args: operands(0),
		}, 100, writeBans, func(ctx context.Context, c *adminCall, _ []string, reply *admin.Bans) error {
			return c.client.Get(ctx, "bans", c.query(), reply)
		}),
		banCommand(h),
		unbanCommand(h),
		adminCommand(h, &cobra.Command{
			Use: "attack on|off|auto", Short: "Force the attack state, or leave it to the signals", Args: operands(1), ValidArgs: []string{"on", "off", "auto"},
		}, 0, writeAttack, func(ctx context.Context, c *adminCall, args []string, reply *admin.Status) error {
			return c.client.Post(ctx, "attack", admin.Order{Policy: c.policy, Mode: args[0]}, reply)
		}),
	}
}

// adminCommand completes cmd with the shared flags, and with --limit if limit is its default.
func adminCommand[T any](h Host, cmd *cobra.Command, limit int, show func(io.Writer, T),
	call func(context.Context, *adminCall, []string, *T) error,
) *cobra.Command {
	c := &adminCall{limit: -1}
	flags := cmd.Flags()
	flags.StringVar(&c.client.Address, "admin", cmp.Or(h.Admin, config.StandaloneAdmin), "the process's admin `address`: host:port, unix/<path> or a URL")
	flags.StringVar(&c.policy, "policy", "", "only the policy of this `name` (default: every policy)")
	flags.BoolVar(&c.json, "json", false, "print JSON")
	if limit > 0 {
		flags.IntVar(&c.limit, "limit", limit, "the most entries to list")
	}
	cmd.Long = cmd.Short + ".\nIf the admin listener has a token, put it in $" + tokenVariable + "."
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		c.client.Token = os.Getenv(tokenVariable)
		var reply T
		if err := call(cmd.Context(), c, args, &reply); errors.Is(err, admin.ErrToken) {
			return fmt.Errorf("%w; set %s to the token of the admin line", err, tokenVariable)
		} else if err != nil {
			return err
		}
		if c.json {
			encoder := json.NewEncoder(cmd.OutOrStdout())
			encoder.SetIndent("", "  ")
			return encoder.Encode(reply)
		}
		columns := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
		show(columns, reply)
		return columns.Flush()
	}
	return cmd
}

func (c *adminCall) query() url.Values {
	query := url.Values{"policy": {c.policy}}
	if c.limit != -1 {
		query.Set("limit", strconv.Itoa(c.limit))
	}
	return query
}

// operands is cobra.ExactArgs with an error that shows them.
func operands(n int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) != n {
			return fmt.Errorf("usage: %s", cmd.UseLine())
		}
		return nil
	}
}
