// Package audit keeps the tamper-evident log.
//
// Each run of a gateway appends to its own chain, in which the MAC of a line
// covers that line and the MAC before it. A folder's authenticated tip lists every
// run and how far it had got, so that what is removed is missed as surely as what
// is changed. The tip never names a record that is not yet on the disk, and
// retention changes the tip before it removes a file: a crash is no false alarm.
package audit

import (
	"encoding/json"
	"sync/atomic"
	"time"
)

// Event is what a record is about.
type Event string

// The events of the log.
const (
	Grant      Event = "grant"      // a lease was granted or delegated
	Renew      Event = "renew"      // a lease was renewed
	Release    Event = "release"    // a lease was given back
	Revoke     Event = "revoke"     // leases were revoked
	Refusal    Event = "refusal"    // a call or a proxied request was refused
	Mint       Event = "mint"       // a provider was asked for a token
	Request    Event = "request"    // a request is about to be sent upstream
	Outcome    Event = "outcome"    // how that request ended
	Approval   Event = "approval"   // an approval was requested, granted or denied
	Quarantine Event = "quarantine" // a quarantine began or was lifted
	Agent      Event = "agent"      // an agent was registered or retired
	Login      Event = "login"      // an agent or operator logged in or out
	Config     Event = "config"     // a configuration was loaded
	Upkeep     Event = "log"        // the log itself began, changed files, recovered or stopped
)

// Events lists every event.
func Events() []Event {
	return []Event{Grant, Renew, Release, Revoke, Refusal, Mint, Request, Outcome, Approval, Quarantine, Agent, Login, Config, Upkeep}
}

// Party says who acted, and through which lease. Records that share one point to
// the same value, which must not change once it has been logged.
type Party struct {
	Consumer string `json:"consumer,omitempty"`
	Subject  string `json:"subject,omitempty"`
	Self     string `json:"self,omitempty"`
	Identity string `json:"identity,omitempty"`
	// User is whom the agent acted for: a verified name, or a keyed hash of the subjectToken.
	User    string `json:"user,omitempty"`
	Service string `json:"service,omitempty"`
	// Lease is a fingerprint, and Ancestry those of its ancestors, root first.
	Lease      string   `json:"lease,omitempty"`
	Ancestry   []string `json:"ancestry,omitempty"`
	Approval   string   `json:"approval,omitempty"`
	ApprovedBy string   `json:"approvedBy,omitempty"`
	Operator   string   `json:"operator,omitempty"`

	encoded atomic.Value // *encodedParty
}

// Record is one line of the log. It never holds a secret, a lease ID, a query
// value or a body.
type Record struct {
	// Chain, Seq and Time are set by the log.
	Chain string    `json:"chain"`
	Seq   uint64    `json:"seq"`
	Time  time.Time `json:"time"`
	Event Event     `json:"event"`
	*Party

	// Decision is a short word: allow, the name of an error, approved, released.
	Decision string `json:"decision,omitempty"`
	// Grant names the grant that made the decision.
	Grant  string `json:"grant,omitempty"`
	Reason string `json:"reason,omitempty"`
	Detail string `json:"detail,omitempty"`

	// Via is the way in: crp, proxy, forward or postgres.
	Via       string   `json:"via,omitempty"`
	Method    string   `json:"method,omitempty"`
	Path      string   `json:"path,omitempty"`
	QueryKeys []string `json:"queryKeys,omitempty"`
	TraceID   string   `json:"traceId,omitempty"`
	// TraceParent is for traces, and is not logged.
	TraceParent string `json:"-"`

	// Of is the Seq of the request that an outcome belongs to.
	Of       uint64 `json:"of,omitempty"`
	Status   int    `json:"status,omitempty"`
	Bytes    int64  `json:"bytes,omitempty"`
	Micros   int64  `json:"micros,omitempty"`
	Scrubbed int    `json:"scrubbed,omitempty"`

	Scopes    []string        `json:"scopes,omitempty"`
	ExpiresAt time.Time       `json:"expiresAt,omitzero"`
	Context   json.RawMessage `json:"context,omitempty"`
	// Affected holds the fingerprints of the leases that ended.
	Affected []string `json:"affected,omitempty"`
	// Count is how many like events the record stands for, when a flood was summed up.
	Count int `json:"count,omitempty"`
}
