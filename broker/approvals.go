package broker

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/leasegate/leasegate/broker/internal/records"
	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/internal/audit"
	"github.com/leasegate/leasegate/internal/policy"
	"github.com/leasegate/leasegate/lease"
)

const (
	approvalRoll = "approvals"
	// An approval's ID is this prefix, a hash of its request by which a retry finds
	// it, and a random end that tells it from a later one for the same request.
	approvalPrefix   = "apr-"
	approvalHashSize = 16
	approvalPoll     = 2
)

// ApprovalState is where an approval stands.
type ApprovalState string

// The states of an approval.
const (
	Pending  ApprovalState = "pending"
	Approved ApprovalState = "approved"
	Denied   ApprovalState = "denied"
)

// Approval is a request that waits for an operator. Once approved it yields one
// lease. The gateway has verified all of it but Context.
type Approval struct {
	ID    string        `json:"id" cbor:"1,keyasint"`
	State ApprovalState `json:"state" cbor:"2,keyasint"`
	URL   string        `json:"url,omitempty" cbor:"3,keyasint,omitempty"`

	Consumer string       `json:"consumer" cbor:"4,keyasint"`
	Subject  string       `json:"subject,omitempty" cbor:"5,keyasint,omitempty"`
	Self     string       `json:"self,omitempty" cbor:"6,keyasint,omitempty"`
	Identity string       `json:"identity,omitempty" cbor:"7,keyasint,omitempty"`
	User     string       `json:"user,omitempty" cbor:"8,keyasint,omitempty"`
	Service  string       `json:"service" cbor:"9,keyasint"`
	Scopes   []string     `json:"scopes,omitempty" cbor:"10,keyasint,omitempty"`
	Routes   lease.Routes `json:"routes,omitempty" cbor:"11,keyasint,omitempty"`
	Limits   lease.Limits `json:"limits,omitzero" cbor:"12,keyasint,omitzero"`
	// Lifetime is the seconds from the lease's creation to its expiry.
	Lifetime int64 `json:"lifetime" cbor:"13,keyasint"`
	// Renews is the fingerprint of the lease to be renewed, and Parent of the one to delegate from.
	Renews string `json:"renews,omitempty" cbor:"14,keyasint,omitempty"`
	Parent string `json:"parent,omitempty" cbor:"15,keyasint,omitempty"`
	Grant  string `json:"grant" cbor:"16,keyasint"`
	// Context is the caller's own word.
	Context json.RawMessage `json:"context,omitempty" cbor:"17,keyasint,omitempty"`

	RequestedAt time.Time `json:"requestedAt" cbor:"18,keyasint"`
	ExpiresAt   time.Time `json:"expiresAt" cbor:"19,keyasint"`
	DecidedBy   string    `json:"decidedBy,omitempty" cbor:"20,keyasint,omitempty"`

	Request [32]byte `json:"-" cbor:"21,keyasint"`
	Epoch   uint64   `json:"-" cbor:"22,keyasint"`
}

func approvalName(id string) string {
	hash := strings.TrimPrefix(id, approvalPrefix)
	return kindApproval + ":" + hash[:min(len(hash), approvalHashSize)]
}

func (a *Approval) pendingRoll() string {
	return "pending:" + callerName(lease.Caller{Consumer: a.Consumer, Subject: a.Subject})
}

func (a *Approval) party(operator string) *audit.Party {
	return &audit.Party{
		Consumer: a.Consumer, Subject: a.Subject, Self: a.Self, Identity: a.Identity, User: a.User,
		Service: a.Service, Lease: a.Renews, Approval: a.ID, Operator: operator,
	}
}

func (b *Broker) isOpen(a *Approval) bool {
	return a.Epoch == b.store.Epoch() && b.now().Before(a.ExpiresAt)
}

// seekApproval returns the approval that an operator has granted for a lease.
// Otherwise it fails, having asked for one if nobody had.
func (b *Broker) seekApproval(ctx context.Context, l *lease.Lease, ttl time.Duration, decision policy.Decision, record *audit.Record) (*Approval, error) {
	asked, err := b.newApproval(ctx, l, ttl, decision.Grant, record)
	if err != nil {
		return nil, err
	}
	name := approvalName(asked.ID)
	a, err := records.Update(ctx, b.book, name, func(a *Approval) (records.Write, error) {
		if b.isOpen(a) {
			return records.Write{Skip: true}, nil
		}
		*a = *asked
		a.Epoch = b.store.Epoch()
		err := b.store.Enroll(ctx, lease.Roll{Name: a.pendingRoll(), Cap: b.Config().Approvals.MaxPending}, name, a.ExpiresAt)
		if err == nil {
			err = b.store.Enroll(ctx, lease.Roll{Name: approvalRoll}, name, a.ExpiresAt)
		}
		return records.Write{ExpiresAt: a.ExpiresAt}, capped(err, "the caller has as many approvals pending as it may")
	})
	if err != nil {
		return nil, err
	}
	if a.ID == asked.ID {
		b.record(&audit.Record{Event: audit.Approval, Party: a.party(""), Decision: string(Pending), Grant: a.Grant, Scopes: a.Scopes, Context: a.Context})
		if b.announce != nil {
			b.announce(*a)
		}
	}
	record.Approval = a.ID
	switch {
	case a.Request != asked.Request || a.State == Denied:
		return nil, crp.NewError(crp.PolicyDenied, "an operator has denied this request")
	case a.State == Approved:
		return a, nil
	}
	waiting := crp.NewError(crp.RequireApproval, "an operator must approve this request; then send it again")
	waiting.Data.ApprovalID, waiting.Data.ApprovalURL, waiting.Data.RetryAfter = a.ID, a.URL, approvalPoll
	return nil, waiting
}

func (b *Broker) newApproval(ctx context.Context, l *lease.Lease, ttl time.Duration, grant string, record *audit.Record) (*Approval, error) {
	cfg, terms := b.Config(), l.Terms
	a := &Approval{
		State: Pending, Consumer: l.Caller.Consumer, Subject: l.Caller.Subject, Self: l.Self, Identity: terms.Identity, User: record.User,
		Service: terms.Service, Scopes: terms.Scopes, Routes: terms.Routes, Limits: terms.Limits, Lifetime: seconds(l.Lifetime()),
		Grant: grant, Context: l.Context, RequestedAt: l.GrantedAt, ExpiresAt: l.GrantedAt.Add(cfg.Approvals.TTL),
	}
	if record.Method == crp.MethodLease {
		a.Renews = l.ID.String()
	}
	if !l.Parent.IsZero() {
		a.Parent = l.Parent.Fingerprint()
	}
	var err error
	a.Request, err = b.Digest(ctx, "approval", a.Consumer, a.Subject, a.Self, a.Identity, a.Service, terms.SubjectToken.Reveal(), a.Renews, a.Parent,
		fmt.Sprintf("%q %q %v %d %d", terms.Scopes, terms.Routes, terms.Limits, terms.MaxDepth, ttl))
	a.ID = approvalPrefix + hex.EncodeToString(a.Request[:approvalHashSize/2]) + strings.ToLower(rand.Text()[:8])
	if cfg.Admin != nil {
		a.URL = cfg.Admin.PublicURL + "/approvals/" + a.ID
	}
	return a, err
}

// takeApproval spends an approval, if one was needed, on a lease.
func (b *Broker) takeApproval(ctx context.Context, consent *Approval, l *lease.Lease, record *audit.Record) error {
	if consent == nil {
		return nil
	}
	_, err := records.Update(ctx, b.book, approvalName(consent.ID), func(a *Approval) (records.Write, error) {
		if a.ID != consent.ID || a.State != Approved {
			taken := crp.NewError(crp.RequireApproval, "the approval has been spent on another lease; send the request again for a new one")
			taken.Data.ApprovalID, taken.Data.ApprovalURL, taken.Data.RetryAfter = consent.ID, consent.URL, approvalPoll
			return records.Write{}, taken
		}
		return records.Write{Remove: true, Durable: true}, nil
	})
	if err != nil {
		return err
	}
	l.EndBy(l.CreatedAt.Add(time.Duration(consent.Lifetime) * time.Second))
	if !l.ExpiresAt.After(l.GrantedAt) {
		return crp.NewError(crp.LeaseNotRenewable, "the time that was approved has passed")
	}
	l.Approval = &lease.Approval{ID: consent.ID, Operator: consent.DecidedBy, Identity: l.Terms.Identity, NotAfter: l.ExpiresAt}
	record.Approval, record.ApprovedBy = consent.ID, consent.DecidedBy
	// A retry may state any context, but what stands beside the approver's name must be what they saw.
	if !bytes.Equal(l.Context, consent.Context) {
		record.Detail = "the retry stated a context that the approver did not see: " + cmp.Or(string(l.Context), "none")
		l.Context, record.Context = consent.Context, consent.Context
	}
	return nil
}

// returnApproval gives back an approval that was taken for a lease that nobody got.
func (b *Broker) returnApproval(ctx context.Context, consent *Approval) {
	if consent != nil {
		_ = records.Put(context.WithoutCancel(ctx), b.book, approvalName(consent.ID), *consent, consent.ExpiresAt) // or the caller asks anew
	}
}

// Approvals returns the requests that wait for an operator, oldest first.
func (b *Broker) Approvals(ctx context.Context) ([]Approval, error) {
	all, err := records.ReadAll[Approval](ctx, b.book, approvalRoll)
	return slices.DeleteFunc(all, func(a Approval) bool { return a.State != Pending || !b.isOpen(&a) }), err
}

// Approval returns one approval that has neither expired nor been spent.
func (b *Broker) Approval(ctx context.Context, id string) (*Approval, error) {
	a, err := records.Read[Approval](ctx, b.book, approvalName(id))
	if err == nil && (a == nil || a.ID != id || !b.isOpen(a)) {
		return nil, notFound("approval")
	}
	return a, err
}

// Decide approves or denies a pending approval. Repeating a decision changes nothing.
func (b *Broker) Decide(ctx context.Context, operator, id string, verdict ApprovalState) (*Approval, error) {
	a, err := b.Approval(ctx, id)
	if err != nil || a.State == verdict {
		return a, err
	}
	if a.State != Pending {
		return nil, conflict("the request has been " + string(a.State) + " already")
	}
	if b.audit.Write(&audit.Record{Event: audit.Approval, Party: a.party(operator), Decision: string(verdict), Grant: a.Grant, Scopes: a.Scopes}) != nil {
		return nil, errAudit
	}
	name := approvalName(id)
	a, err = records.Update(ctx, b.book, name, func(a *Approval) (records.Write, error) {
		if a.ID != id || a.State != Pending {
			return records.Write{}, conflict("another operator has just decided")
		}
		a.State, a.DecidedBy, a.ExpiresAt = verdict, operator, b.now().Add(b.Config().Approvals.TTL)
		return records.Write{ExpiresAt: a.ExpiresAt}, nil
	})
	if err != nil {
		return nil, err
	}
	return a, errors.Join(b.store.Strike(ctx, approvalRoll, name), b.store.Strike(ctx, a.pendingRoll(), name))
}
