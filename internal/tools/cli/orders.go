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
)

func banCommand(h Host) *cobra.Command {
	cmd := &cobra.Command{Use: "ban ADDRESS|CIDR DURATION", Short: "Ban an address or a network", Args: operands(2), Example: "  ban 203.0.113.0/24 1h"}
	send := careful(cmd, "ban", func(planned admin.Ban) bool {
		for _, warning := range planned.Warnings {
			cmd.PrintErrln("warning:", warning)
		}
		return len(planned.Warnings) > 0
	})
	return adminCommand(h, cmd, 0, writeBan, func(ctx context.Context, c *adminCall, args []string, reply *admin.Ban) error {
		return send(ctx, c, admin.Order{Policy: c.policy, Key: args[0], Duration: args[1]}, reply)
	})
}

func unbanCommand(h Host) *cobra.Command {
	cmd := &cobra.Command{Use: "unban KEY", Short: "Lift the bans of an address, network or key, and clear its counts and strikes", Args: operands(1)}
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
		return send(ctx, c, admin.Order{Policy: c.policy, Key: args[0]}, reply)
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
