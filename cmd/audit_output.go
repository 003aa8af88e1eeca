package cmd

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"strings"
	"time"

	"github.com/leasegate/leasegate/internal/audit"
	"github.com/leasegate/leasegate/lease"
)

// alignedRows is how many rows are held back in order to align them.
const alignedRows = 1000

type auditRecords = iter.Seq2[audit.Record, error]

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
	t := newTable(w)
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
			return errors.Join(err, t.flush())
		}
		row(r.Time.UTC().Format("2006-01-02T15:04:05.000Z"), string(r.Event), r.Decision, r.Consumer,
			cmp.Or(r.Identity, r.Self), r.User, r.ApprovedBy, r.Service, r.Lease, auditDetails(&r))
		if rows++; follow || rows%alignedRows == 0 {
			if err := t.flush(); err != nil {
				return err
			}
		}
	}
	return t.flush()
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
