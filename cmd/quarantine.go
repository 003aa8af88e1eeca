package cmd

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/leasegate/leasegate/internal/admin"
)

func (a *app) quarantineCommand() *cobra.Command {
	return a.operatorGroup("quarantine", "Stop an agent everywhere, until an operator releases it",
		operatorCommand{Command: &cobra.Command{
			Use: "list", Short: "List the quarantines in force", Args: cobra.NoArgs,
			Example: "  leasegate quarantine list --json",
		}, call: a.listQuarantines},
		a.quarantineAddCommand(),
		operatorCommand{&cobra.Command{
			Use: "release AGENT", Short: "Let an agent have new leases; its old ones stay revoked", Args: cobra.ExactArgs(1),
			Example: "  leasegate quarantine release agent-7",
		}, a.releaseQuarantine, "`leasegate quarantine list` shows those in force"},
	)
}

func (a *app) listQuarantines(ctx context.Context, client *admin.Client, _ []string) error {
	inForce, err := client.Quarantines(ctx)
	if err != nil {
		return err
	}
	return a.print(inForce, func(t *table) {
		t.row("AGENT", "SINCE", "OPERATOR", "GRANT", "REASON")
		for _, q := range inForce.Quarantines {
			t.row(q.Agent, q.Since.Format(time.RFC3339), q.Operator, q.Grant, q.Reason)
		}
	})
}

func (a *app) quarantineAddCommand() operatorCommand {
	command := &cobra.Command{
		Use: "add AGENT", Short: "End an agent's leases, and refuse it new ones", Args: cobra.ExactArgs(1),
		Example: "  leasegate quarantine add agent-7 --reason 'reads far more than its task needs'",
	}
	reason := command.Flags().String("reason", "", "a `note` for other operators and the audit log")
	return operatorCommand{Command: command, call: func(ctx context.Context, client *admin.Client, args []string) error {
		ended, err := client.Quarantine(ctx, args[0], *reason)
		if err != nil {
			return err
		}
		a.doubtName(args[0], ended)
		return a.print(ended, func(t *table) {
			t.row("quarantined", args[0])
			endedRows(t, ended)
		})
	}}
}

func (a *app) releaseQuarantine(ctx context.Context, client *admin.Client, args []string) error {
	released, err := client.Release(ctx, args[0])
	if err != nil {
		return err
	}
	return a.print(released, func(t *table) { t.row("released", released.Released) })
}
