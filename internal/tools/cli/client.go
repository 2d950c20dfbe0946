package cli

import (
	"bufio"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ccguard/ccguard/internal/node/admin"
)

// namesClient lets a command name its client by the first operand, or by --rule and --key.
// The command's last operands, as many as own, are its own. It returns what starts an order.
func namesClient(cmd *cobra.Command, own int) func(*adminCall, []string) (admin.Order, error) {
	rule := cmd.Flags().String("rule", "", "name the client by the key of the rule of this `name`, and not by an operand")
	values := cmd.Flags().StringArray("key", nil, "a `value` for each part of that key, in order; - reads one from standard input")
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		switch more := len(args) - own; {
		case *rule == "" && len(*values) > 0:
			return errors.New("--key needs --rule, which says what the value is of")
		case *rule == "":
			return operands(1+own)(cmd, args)
		case more < 0 || more > 0 && len(*values) != 1: // between several flags, the order of the values would be lost
			return fmt.Errorf("usage: %s --rule NAME --key VALUE...%s", cmd.CommandPath(), strings.Repeat(" DURATION", own))
		}
		return nil
	}
	return func(c *adminCall, args []string) (admin.Order, error) {
		if *rule == "" {
			return admin.Order{Policy: c.policy, Key: args[0]}, nil
		}
		order, input := admin.Order{Policy: c.policy, Rule: *rule}, bufio.NewScanner(cmd.InOrStdin())
		for _, value := range slices.Concat(*values, args[:len(args)-own]) {
			if value == "-" {
				if !input.Scan() {
					return order, errors.Join(errors.New("standard input has no line for --key -"), input.Err())
				}
				value = input.Text()
			}
			order.Values = append(order.Values, value)
		}
		return order, nil
	}
}
