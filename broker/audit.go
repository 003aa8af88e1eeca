package broker

import (
	"encoding/hex"
	"encoding/json"
	"slices"
	"time"

	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/internal/audit"
	"github.com/leasegate/leasegate/lease"
)

// newRecord begins the audit record of a CRP call.
func (p Principal) newRecord(event audit.Event, method string) *audit.Record {
	r := &audit.Record{
		Event: event, Time: time.Now(), Via: "crp", Method: method,
		Party: &audit.Party{Consumer: p.Caller.Consumer, Subject: p.Caller.Subject},
	}
	r.Trace(p.TraceParent)
	return r
}

// write audits what may happen only if the log has it. A record that was begun
// with a time says how long ago that was.
func (b *Broker) write(r *audit.Record) error {
	if !r.Time.IsZero() {
		r.Micros = time.Since(r.Time).Microseconds()
	}
	return b.audit.Write(r)
}

// record logs something that must happen whether or not the log can take it,
// such as a refusal or a revocation.
func (b *Broker) record(r *audit.Record) {
	if err := b.write(r); err != nil {
		b.log.Debug("an event is missing from the audit log", "event", r.Event, "error", err)
	}
}

// refuse audits a CRP call that failed, and returns what its caller is told.
func (b *Broker) refuse(r *audit.Record, err error) *crp.Error {
	told := asCRP(err)
	if told.Code == crp.ProviderError {
		b.log.Warn("refusing a call", "method", r.Method, "error", err)
	} else if r.Self == "" { // refused before its agent was looked up
		r.Self, _, _ = b.selfOf(b.life, b.Config(), lease.Caller{Consumer: r.Consumer, Subject: r.Subject}, b.now())
	}
	if r.Identity == crp.Self { // refused before that was resolved
		r.Identity = r.Self
	}
	r.Event, r.Decision, r.Reason = audit.Refusal, told.Data.Name, told.Message
	b.record(r)
	return told
}

// RefuseCall audits a CRP call that was refused before it reached the broker.
func (b *Broker) RefuseCall(p Principal, method string, err *crp.Error) *crp.Error {
	return b.refuse(p.newRecord(audit.Refusal, method), err)
}

// partyOf describes a lease for the audit log. The ancestors come parent first.
func (b *Broker) partyOf(l *lease.Lease, ancestors chain) *audit.Party {
	party := &audit.Party{
		Consumer: l.Caller.Consumer, Subject: l.Caller.Subject, Self: l.Self, Identity: l.Terms.Identity,
		User: l.Terms.User, Service: l.Terms.Service, Lease: l.ID.String(),
	}
	for _, ancestor := range slices.Backward(ancestors) {
		party.Ancestry = append(party.Ancestry, ancestor.key.Fingerprint())
	}
	if len(ancestors) == 0 && !l.Parent.IsZero() {
		party.Ancestry = []string{l.Parent.Fingerprint()}
	}
	if l.Approval != nil {
		party.Approval, party.ApprovedBy = l.Approval.ID, l.Approval.Operator
	}
	if party.User == "" && !l.Terms.SubjectToken.IsZero() {
		digest := b.keyring.Digest("user", []byte(l.Terms.SubjectToken.Reveal()))
		party.User = "token:" + hex.EncodeToString(digest[:8])
	}
	return party
}

// traceOf returns the traceId in a caller's context, if it is text.
func traceOf(context json.RawMessage) string {
	var known struct {
		TraceID string `json:"traceId"`
	}
	if len(context) > 0 {
		_ = json.Unmarshal(context, &known) // any other shape has no trace
	}
	return known.TraceID
}
