package cmd

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/leasegate/leasegate/broker"
	"github.com/leasegate/leasegate/internal/admin"
	"github.com/leasegate/leasegate/internal/audit"
	"github.com/leasegate/leasegate/lease"
)

const missingLease = "`leasegate lease list` shows the leases that have not ended"

func (a *app) leaseCommand() *cobra.Command {
	return a.operatorGroup("lease", "See and revoke the fleet's leases, as an operator",
		a.leaseListCommand(), a.leaseShowCommand(), a.leaseRevokeCommand())
}

func (a *app) leaseListCommand() operatorCommand {
	var filter broker.LeaseFilter
	command := &cobra.Command{
		Use: "list", Short: "List live leases, oldest first", Args: cobra.NoArgs,
		Example: "  leasegate lease list\n  leasegate lease list --identity agent-7 --json",
	}
	registerLeaseFilter(command, &filter)
	return operatorCommand{Command: command, call: func(ctx context.Context, client *admin.Client, _ []string) error {
		leases, err := client.Leases(ctx, filter)
		if err != nil {
			return err
		}
		slices.SortFunc(leases, func(a, b broker.LeaseInfo) int { return cmp.Or(a.CreatedAt.Compare(b.CreatedAt), a.Depth-b.Depth) })
		return a.print(broker.LeasePage{Leases: leases}, func(t *table) {
			t.row("FINGERPRINT", "SERVICE", "IDENTITY", "CALLER", "SCOPES", "PARENT", "EXPIRES")
			for _, l := range leases {
				t.row(l.Fingerprint, l.Service, l.Identity, callerCell(l.Consumer, l.Subject), strings.Join(l.Scopes, ","), l.Parent, l.ExpiresAt.Format(time.RFC3339))
			}
		})
	}}
}

func (a *app) leaseShowCommand() operatorCommand {
	command := &cobra.Command{
		Use: "show FINGERPRINT", Short: "Show a lease, and what would be revoked with it", Args: cobra.ExactArgs(1),
		Example: "  leasegate lease show 3f9a0c41d27be856",
	}
	return operatorCommand{command, func(ctx context.Context, client *admin.Client, args []string) error {
		fingerprint, err := parseFingerprint(args[0])
		if err != nil {
			return err
		}
		tree, err := client.Lease(ctx, fingerprint)
		if err != nil {
			return err
		}
		return a.print(tree, leaseRows(tree))
	}, missingLease}
}

func (a *app) leaseRevokeCommand() operatorCommand {
	var (
		filter broker.LeaseFilter
		asked  broker.Revocation
	)
	command := &cobra.Command{
		Use: "revoke [FINGERPRINT]", Short: "End one lease, or all of an identity, a caller or a service", Args: cobra.MaximumNArgs(1),
		Long: "End leases and their descendants on every replica. New ones can still be had: to stop that too, quarantine the agent.\n" +
			"A lease ID may stand in for its fingerprint, and is not sent.",
		Example: "  leasegate lease revoke 3f9a0c41d27be856\n  leasegate lease revoke --identity agent-7\n" +
			"  leasegate lease revoke --service crm --reason credential_compromised --detail 'client secret leaked'",
	}
	registerLeaseFilter(command, &filter)
	command.Flags().StringVar((*string)(&asked.Reason), "reason", "", "`why`: credential_compromised, policy_violation, rotation or manual_revocation (the default)")
	command.Flags().StringVar(&asked.Detail, "detail", "", "a `note` for the audit log")
	command.PreRunE = func(_ *cobra.Command, args []string) (err error) {
		picks := slices.DeleteFunc(append([]string{filter.Agent, filter.Consumer, filter.Service}, args...), func(s string) bool { return s == "" })
		if len(picks) != 1 || filter.Subject != "" && filter.Consumer == "" {
			return usagef("name exactly one of a fingerprint, --identity, --service, or --consumer with or without --subject")
		}
		asked.Agent, asked.Consumer, asked.Subject, asked.Service = filter.Agent, filter.Consumer, filter.Subject, filter.Service
		if len(args) == 1 {
			asked.Fingerprint, err = parseFingerprint(args[0])
		}
		return err
	}
	return operatorCommand{command, func(ctx context.Context, client *admin.Client, _ []string) error {
		ended, err := client.Revoke(ctx, asked)
		if err != nil {
			return err
		}
		a.doubtName(cmp.Or(asked.Agent, asked.Subject), ended)
		return a.print(ended, func(t *table) { endedRows(t, ended) })
	}, missingLease}
}

func registerLeaseFilter(command *cobra.Command, filter *broker.LeaseFilter) {
	flags := command.Flags()
	flags.StringVar(&filter.Agent, "identity", "", "the leases that this `agent` holds or is the identity of")
	flags.StringVar(&filter.Consumer, "consumer", "", "the leases of this `consumer`")
	flags.StringVar(&filter.Subject, "subject", "", "the leases of this `subject` of the consumer")
	flags.StringVar(&filter.Service, "service", "", "the leases on this `service`")
}

func callerCell(consumer, subject string) string { return strings.TrimSpace(consumer + " " + subject) }

func leaseRows(l broker.LeaseTree) func(*table) {
	return func(t *table) {
		t.row("fingerprint", l.Fingerprint)
		t.row("service", l.Service)
		t.row("identity", l.Identity)
		t.row("caller", callerCell(l.Consumer, l.Subject))
		t.row("for user", l.User)
		t.row("scopes", strings.Join(l.Scopes, ","))
		for _, route := range l.Routes {
			t.row("route", route.String())
		}
		t.row("limits", limitsCell(l.Limits))
		if l.Limits.Uses > 0 {
			t.row("used", fmt.Sprint(l.Used))
		}
		t.row("approved by", l.ApprovedBy)
		t.row("created", l.CreatedAt.Format(time.RFC3339))
		t.row("expires", l.ExpiresAt.Format(time.RFC3339))
		t.row("caller claims", string(l.Context))
		for _, ancestor := range l.Ancestors {
			t.row("ancestor", ancestor.Fingerprint+" "+ancestor.Identity)
		}
		for _, descendant := range l.Descendants {
			t.row("descendant", descendant.Fingerprint+" "+descendant.Identity)
		}
	}
}

func limitsCell(l lease.Limits) string {
	var set []string
	for i, limit := range []int64{l.Uses, l.RatePerMinute, l.Concurrency} {
		if limit > 0 {
			set = append(set, fmt.Sprint(limit, []string{" uses", " a minute", " at once"}[i]))
		}
	}
	return strings.Join(set, ", ")
}

// doubtName only warns: agents and subjects are not configured, so a mistyped one looks like an idle one.
func (a *app) doubtName(name string, ended admin.Ended) {
	if name != "" && len(ended.AffectedLeases) == 0 {
		fmt.Fprintf(a.stderr, "leasegate: warning: %q held no lease; check the name against `leasegate lease list`\n", audit.Redact(name))
	}
}

func endedRows(t *table, ended admin.Ended) {
	const shown = 20
	t.row("leases ended", fmt.Sprint(len(ended.AffectedLeases)))
	if len(ended.AffectedLeases) <= shown {
		for _, fingerprint := range ended.AffectedLeases {
			t.row("revoked", fingerprint)
		}
	}
}
