package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/ccguard/ccguard/internal/node/admin"
	"github.com/ccguard/ccguard/internal/requests/key"
)

func whyCommand(h Host) *cobra.Command {
	cmd := &cobra.Command{Use: "why ADDRESS", Short: "Show where a client stands with lists, bans, rules and protect"}
	cmd.Example = "  why 203.0.113.9\n  why --rule paid --key k_123"
	name := namesClient(cmd, 0)
	return adminCommand(h, cmd, 0, writeWhy, func(ctx context.Context, c *adminCall, args []string, reply *admin.Why) error {
		order, err := name(c, args)
		if err != nil {
			return err
		}
		if _, err := key.Parse(order.Key); err != nil { // values, or a mistake that may be one
			return c.client.Post(ctx, "why", order, reply)
		}
		query := c.query()
		query.Set("address", order.Key)
		return c.client.Get(ctx, "why", query, reply)
	})
}

func banCommand(h Host) *cobra.Command {
	cmd := &cobra.Command{Use: "ban ADDRESS|CIDR DURATION", Short: "Ban an address, a network, or a value of a rule's key"}
	cmd.Example = "  ban 203.0.113.0/24 1h\n  ban --rule paid --key k_123 1h"
	name := namesClient(cmd, 1)
	send := careful(cmd, "ban", func(planned admin.Ban) bool {
		for _, warning := range planned.Warnings {
			cmd.PrintErrln("warning:", warning)
		}
		return len(planned.Warnings) > 0
	})
	return adminCommand(h, cmd, 0, writeBan, func(ctx context.Context, c *adminCall, args []string, reply *admin.Ban) error {
		order, err := name(c, args)
		if err != nil {
			return err
		}
		order.Duration = args[len(args)-1]
		return send(ctx, c, order, reply)
	})
}

func unbanCommand(h Host) *cobra.Command {
	cmd := &cobra.Command{Use: "unban KEY", Short: "Lift the bans of an address, network or key, and clear its counts and strikes"}
	cmd.Example = "  unban 203.0.113.9\n  unban --rule paid --key k_123"
	name := namesClient(cmd, 0)
	send := careful(cmd, "unban", func(planned admin.Unbanned) bool {
		if !liftsOthers(planned) || !atTerminal(cmd) { // the answer lists them too
			return false
		}
		columns := tabwriter.NewWriter(cmd.ErrOrStderr(), 0, 0, 2, ' ', 0)
		fmt.Fprintln(columns, "This lifts:")
		writeLifted(columns, planned)
		return columns.Flush() == nil
	})
	return adminCommand(h, cmd, 0, writeUnbanned, func(ctx context.Context, c *adminCall, args []string, reply *admin.Unbanned) error {
		order, err := name(c, args)
		if err != nil {
			return err
		}
		return send(ctx, c, order, reply)
	})
}

// careful returns a function that sends an order as a dry run first. If warn then
// has something to say, a person at a terminal is asked. A script goes on.
func careful[T any](cmd *cobra.Command, route string, warn func(planned T) bool) func(context.Context, *adminCall, admin.Order, *T) error {
	yes := cmd.Flags().BoolP("yes", "y", false, "do not ask at a terminal")
	return func(ctx context.Context, c *adminCall, order admin.Order, reply *T) error {
		var planned T
		dry := order
		dry.DryRun = true
		// An older process knows no dry run, and any other error comes again.
		if c.client.Post(ctx, route, dry, &planned) == nil && warn(planned) && !*yes && atTerminal(cmd) {
			cmd.PrintErr("Go on? [y/N] ")
			line, _ := bufio.NewReader(cmd.InOrStdin()).ReadString('\n') // no answer is no
			if !strings.HasPrefix(strings.ToLower(line), "y") {
				return errors.New("nothing was changed")
			}
		}
		return c.client.Post(ctx, route, order, reply)
	}
}

// atTerminal reports whether somebody sees a question, and can answer it.
func atTerminal(cmd *cobra.Command) bool {
	return isTerminal(cmd.InOrStdin()) && isTerminal(cmd.ErrOrStderr())
}
