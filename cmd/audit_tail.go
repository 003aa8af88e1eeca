package cmd

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/leasegate/leasegate/internal/audit"
)

const defaultTailRecords = 100

func (a *app) auditTailCommand() *cobra.Command {
	var (
		filter audit.Filter
		last   *int
		follow bool
	)
	command := a.withJSON(&cobra.Command{
		Use:   "tail [PATH...]",
		Short: "Show what agents did, for whom, and who approved it",
		Long: "Show records from audit folders, exports and captures of standard output, merged by time.\n" +
			"Without a PATH it reads the configured gateway's log. It authenticates nothing: `audit verify` does.\n" +
			"With --follow, --json prints one record a line instead of one array.",
		Example: "  leasegate audit tail --follow\n  leasegate audit tail --agent billing-bot --since 24h exports/",
	})
	command.RunE = func(command *cobra.Command, args []string) error {
		paths, err := auditPaths(args, a.load)
		if err != nil {
			return err
		}
		n := defaultTailRecords
		if last != nil {
			n = *last
		} else if slices.ContainsFunc([]string{"agent", "consumer", "service", "lease", "event", "since"}, command.Flags().Changed) {
			n = audit.All // a question gets its whole answer
		}
		records := audit.Tail(paths, filter, n)
		if follow {
			records = audit.Follow(command.Context(), paths, filter, n)
		}
		switch {
		case !a.json:
			return writeAuditTable(a.stdout, records, follow)
		case follow:
			return writeAuditLines(a.stdout, records)
		}
		return writeAuditArray(a.stdout, records)
	}
	flags := command.Flags()
	flags.StringVar(&filter.Agent, "agent", "", "only this `agent`, as the identity used or as the caller")
	flags.StringVar(&filter.Consumer, "consumer", "", "only this `consumer`")
	flags.StringVar(&filter.Service, "service", "", "only this `service`")
	flags.Func("lease", "only the lease with this `fingerprint`, and its descendants", func(text string) (err error) {
		filter.Lease, err = parseFingerprint(text)
		return err
	})
	flags.Func("event", "only these `events`, separated by commas: "+auditEventNames(), addAuditEvents(&filter.Events))
	flags.Func("since", "only from this `time` on: 24h, 2030-01-01 or 2030-01-01T09:00:00Z", setSince(&filter.Since))
	flags.FuncP("lines", "n", fmt.Sprintf("only the last `N` records (default %d, or all that a filter selects)", defaultTailRecords), into(&last, atLeast(0)))
	flags.BoolVarP(&follow, "follow", "f", false, "go on showing records as they are written")
	return command
}
