package cmd

import (
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/leasegate/leasegate/broker"
	"github.com/leasegate/leasegate/internal/admin"
)

func (a *app) approvalCommand() *cobra.Command {
	return a.operatorGroup("approval", "Decide the requests that wait for an operator",
		operatorCommand{Command: &cobra.Command{
			Use: "list", Short: "List the requests that wait", Args: cobra.NoArgs,
			Example: "  leasegate approval list\n  leasegate approval list --json",
		}, call: a.listApprovals},
		a.decisionCommand("approve", "Let a request have one lease when it is sent again", (*admin.Client).Approve),
		a.decisionCommand("deny", "Refuse a request", (*admin.Client).Deny),
	)
}

func (a *app) listApprovals(ctx context.Context, client *admin.Client, _ []string) error {
	pending, err := client.Approvals(ctx)
	if err != nil {
		return err
	}
	return a.print(pending, approvalRows(pending.Approvals...))
}

func (a *app) decisionCommand(verb, short string, decide func(*admin.Client, context.Context, string) (broker.Approval, error)) operatorCommand {
	command := &cobra.Command{
		Use: verb + " ID", Short: short, Args: cobra.ExactArgs(1),
		Example: "  leasegate approval " + verb + " apr-5d1e07c2a94b38f6k2xq7mwe",
	}
	return operatorCommand{command, func(ctx context.Context, client *admin.Client, args []string) error {
		decided, err := decide(client, ctx, args[0])
		if err != nil {
			return err
		}
		return a.print(decided, approvalRows(decided))
	}, "it may have expired or been used; `leasegate approval list` shows those that wait"}
}

func approvalRows(approvals ...broker.Approval) func(*table) {
	return func(t *table) {
		t.row("ID", "STATE", "SERVICE", "IDENTITY", "CALLER", "SCOPES", "LIMITS", "LIFETIME", "CALLER CLAIMS (UNVERIFIED)")
		for _, a := range approvals {
			t.row(a.ID, string(a.State), a.Service, a.Identity, callerCell(a.Consumer, a.Subject), strings.Join(a.Scopes, ","),
				limitsCell(a.Limits), (time.Duration(a.Lifetime) * time.Second).String(), string(a.Context))
		}
	}
}
