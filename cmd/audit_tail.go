package cmd

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/leasegate/leasegate/internal/audit"
	"github.com/leasegate/leasegate/lease"
)

const (
	defaultTailRecords = 100
	// alignedRows is how many rows are held back in order to align them.
	alignedRows = 1000
)

type auditRecords = iter.Seq2[audit.Record, error]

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
		paths, err := a.auditPaths(args)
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
	flags.Func("lease", "only the lease with this `fingerprint`, and its descendants", setFingerprint(&filter.Lease))
	flags.Func("event", "only these `events`, separated by commas: "+auditEventNames(), addAuditEvents(&filter.Events))
	flags.Func("since", "only from this `time` on: 24h, 2030-01-01 or 2030-01-01T09:00:00Z", setSince(&filter.Since))
	flags.FuncP("lines", "n", fmt.Sprintf("only the last `N` records (default %d, or all that a filter selects)", defaultTailRecords), into(&last, atLeast(0)))
	flags.BoolVarP(&follow, "follow", "f", false, "go on showing records as they are written")
	return command
}

var fingerprintPattern = regexp.MustCompile(fmt.Sprintf(`^[0-9a-f]{%d}$`, lease.FingerprintLength))

func setFingerprint(fingerprint *string) func(string) error {
	return func(text string) error {
		if id := lease.ID(text); id.WellFormed() {
			text = id.String()
		}
		if *fingerprint = strings.ToLower(text); !fingerprintPattern.MatchString(*fingerprint) {
			return fmt.Errorf("must be a fingerprint of %d hexadecimal digits", lease.FingerprintLength)
		}
		return nil
	}
}

func auditEventNames() string { return strings.Trim(fmt.Sprint(audit.Events()), "[]") }

func addAuditEvents(events *[]audit.Event) func(string) error {
	return func(text string) error {
		for name := range strings.SplitSeq(text, ",") {
			if !slices.Contains(audit.Events(), audit.Event(name)) {
				return errors.New("must be among: " + auditEventNames())
			}
			*events = append(*events, audit.Event(name))
		}
		return nil
	}
}

func setSince(since *time.Time) func(string) error {
	return func(text string) (err error) {
		if ago, err := time.ParseDuration(text); err == nil {
			*since = time.Now().Add(-ago.Abs())
			return nil
		}
		for _, layout := range []string{time.RFC3339, time.DateOnly} {
			if *since, err = time.Parse(layout, text); err == nil {
				return nil
			}
		}
		return errors.New("must be a duration such as 24h, a date such as 2030-01-01, or a time such as 2030-01-01T09:00:00Z")
	}
}

func writeAuditLines(w io.Writer, records auditRecords) error {
	encoder := json.NewEncoder(printableJSON{w})
	for record, err := range records {
		if err == nil {
			err = encoder.Encode(&record)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// writeAuditArray streams one JSON array, since the records may not fit in memory.
func writeAuditArray(w io.Writer, records auditRecords) error {
	out := bufio.NewWriter(w)
	before := "[\n"
	for record, err := range records {
		if err != nil {
			return err
		}
		encoded, err := json.Marshal(&record)
		if err == nil {
			_, err = fmt.Fprintf(printableJSON{out}, "%s%s", before, encoded)
		}
		if err != nil {
			return err
		}
		before = ",\n"
	}
	if before == "[\n" {
		fmt.Fprint(out, "[")
	}
	fmt.Fprint(out, "\n]\n")
	return out.Flush()
}

func writeAuditTable(w io.Writer, records auditRecords, follow bool) error {
	out := bufio.NewWriter(w)
	t := newTable(out)
	flush := func() error { return errors.Join(t.Flush(), out.Flush()) }
	// Rows that are shown as they come cannot wait to be aligned, so they get the usual widths.
	widths := []int{24, 10, 14, 12, 16, 16, 12, 12, lease.FingerprintLength}
	row := func(cells ...string) {
		for i := 0; follow && i < len(widths); i++ {
			cells[i] = fmt.Sprintf("%-*s", widths[i], cmp.Or(cells[i], "-"))
		}
		t.row(cells...)
	}
	row("TIME", "EVENT", "DECISION", "CONSUMER", "AGENT", "FOR", "APPROVED BY", "SERVICE", "LEASE", "DETAILS")
	rows := 0
	for r, err := range records {
		if err != nil && rows == 0 {
			return err
		} else if err != nil {
			return errors.Join(err, flush())
		}
		row(r.Time.UTC().Format("2006-01-02T15:04:05.000Z"), string(r.Event), r.Decision, r.Consumer,
			cmp.Or(r.Identity, r.Self), r.User, r.ApprovedBy, r.Service, r.Lease, auditDetails(&r))
		if rows++; follow || rows%alignedRows == 0 {
			if err := flush(); err != nil {
				return err
			}
		}
	}
	return flush()
}

// auditDetails says in a few words what the columns do not.
func auditDetails(r *audit.Record) string {
	var words []string
	add := func(when bool, format string, args ...any) {
		if when {
			words = append(words, fmt.Sprintf(format, args...))
		}
	}
	add(r.Method != "", "%s", r.Method)
	add(r.Path != "", "%s", r.Path)
	add(r.Status != 0, "status=%d", r.Status)
	add(r.Bytes != 0, "bytes=%d", r.Bytes)
	add(r.Micros != 0, "took=%v", time.Duration(r.Micros)*time.Microsecond)
	add(r.Scrubbed != 0, "scrubbed=%d", r.Scrubbed)
	add(r.Self != "" && r.Identity != "" && r.Self != r.Identity, "caller=%s", r.Self)
	add(r.Operator != "", "operator=%s", r.Operator)
	add(r.Grant != "", "grant=%s", r.Grant)
	add(len(r.Scopes) > 0, "scopes=%s", strings.Join(r.Scopes, ","))
	add(len(r.Affected) > 0, "ended=%d", len(r.Affected))
	add(r.Count != 0, "count=%d", r.Count)
	add(r.Reason != "", "reason=%q", r.Reason)
	add(r.Detail != "", "detail=%q", r.Detail)
	return strings.Join(words, " ")
}
