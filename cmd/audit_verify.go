package cmd

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/leasegate/leasegate/internal/audit"
	"github.com/leasegate/leasegate/internal/gateway"
)

const (
	auditProgressInterval = 2 * time.Second
	auditStorePatience    = 10 * time.Second
	// shownAuditRuns keeps the verdict on the screen. --json has them all.
	shownAuditRuns = 20
)

func (a *app) auditVerifyCommand() *cobra.Command {
	var (
		checkpoints []string
		noStore     bool
	)
	command := a.withJSON(&cobra.Command{
		Use:   "verify [PATH...]",
		Short: "Check that the log was not edited, reordered, cut or deleted",
		Long: "Check audit folders, exports and captures of standard output with the configuration's keys.\n" +
			"Without a PATH it checks the configured gateway's log, running or not. It exits with 1 on tampering.",
		Example: "  leasegate audit verify\n  leasegate audit verify exports/\n  leasegate audit verify --checkpoint /backup/tip",
		RunE: func(command *cobra.Command, args []string) error {
			load := sync.OnceValues(a.load)
			paths, err := auditPaths(args, load)
			if err != nil {
				return err
			}
			cfg, err := load()
			if err != nil {
				return err
			}
			evidence := audit.Evidence{KeyDir: cfg.AuditDir(), Checkpoints: checkpoints, Progress: a.auditProgress()}
			if evidence.Keyring, err = cfg.Keyring(); err != nil {
				return err
			}
			// Anchors are fetched first: a running gateway's log is then never behind them.
			var storeErr error
			if !noStore {
				ctx, cancel := context.WithTimeout(command.Context(), auditStorePatience)
				defer cancel()
				evidence.Anchors, storeErr = gateway.StoredAnchors(ctx, cfg)
			}
			report, err := audit.Verify(command.Context(), paths, evidence)
			if err != nil {
				return err
			}
			if storeErr != nil {
				report.Notes = append(report.Notes, audit.Finding{Message: "the store's anchors were not checked: " + storeErr.Error()})
			}
			if err := a.print(report, func(t *table) { auditReportRows(t, report) }); err != nil || report.OK {
				return err
			}
			return fmt.Errorf("the audit log does not verify: %v", report.Problems[0])
		},
	})
	command.Flags().StringArrayVar(&checkpoints, "checkpoint", nil, "also require all that this `file`, an earlier tip or export, vouches for")
	command.Flags().BoolVar(&noStore, "no-store", false, "leave out the anchors in Redis, as for a backup of a folder")
	return command
}

func (a *app) auditProgress() func(done, total int64) {
	shown := time.Now()
	return func(done, total int64) {
		if time.Since(shown) >= auditProgressInterval {
			shown = time.Now()
			fmt.Fprintf(a.stderr, "verifying: %d of %d MiB\n", done>>20, total>>20)
		}
	}
}

func auditReportRows(t *table, report *audit.Report) {
	if runs := report.Runs; len(runs) > 0 {
		t.row("RUN", "RECORDS", "STATE", "UNANCHORED", "SOURCE")
		for _, run := range runs[max(len(runs)-shownAuditRuns, 0):] {
			t.row(run.Chain, fmt.Sprintf("%d-%d", run.First, run.Last), run.State, strconv.Itoa(run.Unanchored), run.Source)
		}
	}
	if hidden := len(report.Runs) - shownAuditRuns; hidden > 0 {
		t.row(fmt.Sprintf("note: earlier runs, which --json lists: %d", hidden))
	}
	for _, note := range report.Notes {
		t.row("note: " + note.String())
	}
	for _, problem := range report.Problems {
		t.row("problem: " + problem.String())
	}
	if report.Unanchored > 0 {
		t.row(fmt.Sprintf("note: authentic records past the last anchor, whose removal would not show: %d", report.Unanchored))
	}
	if report.OK {
		t.row(fmt.Sprintf("ok: %d records verified", report.Records))
	}
}
