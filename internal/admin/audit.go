package admin

import (
	"bytes"
	"cmp"
	"encoding/json"
	"net/http"
	"slices"
	"time"

	"github.com/leasegate/leasegate/broker"
	"github.com/leasegate/leasegate/internal/audit"
	"github.com/leasegate/leasegate/internal/httpjson"
	"github.com/leasegate/leasegate/internal/mask"
)

const (
	recordsPerPage = 100
	shownAffected  = 50
)

type auditRecord struct {
	audit.Record
	// AffectedCount counts the leases that ended, of which Affected holds only the first.
	AffectedCount int `json:"affectedCount,omitempty"`
}

type auditPage struct {
	Records []auditRecord `json:"records"`
	Cursor  time.Time     `json:"cursor,omitzero"`
}

func (a *API) search(c call) (page auditPage, err error) {
	filter := audit.Filter{
		Agent: c.query("identity"), Consumer: c.query("consumer"), Service: c.query("service"), Lease: c.query("lease"), Text: c.query("text"),
	}
	if event := audit.Event(c.query("event")); slices.Contains(audit.Events(), event) {
		filter.Events = []audit.Event{event}
	} else if event != "" {
		return page, httpjson.Invalid("event: is not one of the log's")
	}
	var before time.Time
	if cursor := c.query("cursor"); cursor != "" && before.UnmarshalText([]byte(cursor)) != nil {
		return page, httpjson.Invalid("cursor: must be a time such as 2030-01-31T12:00:00Z")
	}
	limit, err := c.limit()
	if err != nil {
		return page, err
	}
	found, err := audit.Search(a.Broker.Config().AuditDir(), audit.Query{
		Filter: filter, Keep: a.showing(filter.Text), Before: before,
		Limit: min(cmp.Or(limit, recordsPerPage), largestPage), Deadline: time.Now().Add(searchBudget),
	})
	if err != nil {
		return page, &broker.Refusal{Status: http.StatusServiceUnavailable, Code: "audit_unavailable", Detail: "the audit log cannot be read: " + err.Error()}
	}
	page = auditPage{[]auditRecord{}, found.Before}
	for _, record := range found.Records {
		count := len(record.Affected)
		record.Affected = record.Affected[:min(count, shownAffected)]
		page.Records = append(page.Records, auditRecord{record, count})
	}
	return page, nil
}

// showing keeps the records that still hold a text once they are masked. Otherwise
// searches could spell out a masked token letter by letter.
func (a *API) showing(text string) func(audit.Record) bool {
	quoted, _ := json.Marshal(text) // a string always encodes
	needle := bytes.ToLower(quoted[1 : len(quoted)-1])
	return func(record audit.Record) bool {
		if text == "" {
			return true
		}
		shown, err := mask.JSON(a.Broker.Config(), record)
		return err == nil && bytes.Contains(bytes.ToLower(shown), needle)
	}
}
