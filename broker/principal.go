package broker

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/internal/audit"
	"github.com/leasegate/leasegate/lease"
)

// ErrNoSession refuses a session token that belongs to no lease.
var ErrNoSession = errors.New("the session token is not valid")

// Principal is whoever makes a CRP call, once authenticated.
type Principal struct {
	Caller lease.Caller
	// TraceParent is the call's W3C header of that name.
	TraceParent string

	// session is the one lease that the bearer of a session token may act on.
	session lease.Key
}

// Session authenticates the bearer of a lease's session token.
func (b *Broker) Session(ctx context.Context, token string) (Principal, error) {
	key, ok := lease.SessionKey(token)
	if !ok {
		return Principal{}, ErrNoSession
	}
	h, err := b.leases.Get(ctx, key)
	if err != nil {
		return Principal{}, err
	}
	if h == nil || h.revoked || !h.Session.Matches(token) {
		return Principal{}, ErrNoSession
	}
	// A lease can be revoked without being marked so, as when the store's epoch ends.
	if _, err := b.live(ctx, nil, h, b.now()); errors.Is(err, errRevoked) {
		return Principal{}, ErrNoSession
	}
	return Principal{Caller: h.Caller, session: key}, nil
}

// IsSession reports whether the principal holds only a session token.
func (p Principal) IsSession() bool { return !p.session.IsZero() }

func errSessionOnly() error {
	return crp.NewError(crp.PolicyDenied, "a session token can only renew, release and delegate from its own lease")
}

// own returns one of the principal's leases, whatever its state. Another's is unknown.
func (b *Broker) own(ctx context.Context, p Principal, id lease.ID) (*held, error) {
	if !id.WellFormed() {
		return nil, errUnknown
	}
	h, err := b.find(ctx, id.Key())
	if err == nil && (!h.Caller.Is(p.Caller) || p.IsSession() && p.session != h.key) {
		return nil, errUnknown
	}
	return h, err
}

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

// refuse audits a CRP call that failed, and returns what its caller is told.
func (b *Broker) refuse(r *audit.Record, err error) *crp.Error {
	told := asCRP(err)
	if told.Code == crp.ProviderError {
		b.log.Warn("refusing a call", "method", r.Method, "error", err)
	} else if r.Self == "" {
		r.Self, _, _ = b.selfOf(b.life, b.Config(), lease.Caller{Consumer: r.Consumer, Subject: r.Subject}, b.now())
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
