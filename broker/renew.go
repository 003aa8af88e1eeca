package broker

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/internal/audit"
	"github.com/leasegate/leasegate/internal/config"
	"github.com/leasegate/leasegate/internal/policy"
	"github.com/leasegate/leasegate/lease"
	"github.com/leasegate/leasegate/secret"
)

// Lease renews or releases a lease.
func (b *Broker) Lease(ctx context.Context, p Principal, params *crp.LeaseParams) (*crp.LeaseResult, *crp.Error) {
	record := p.newRecord(audit.Renew, crp.MethodLease)
	var result *crp.LeaseResult
	var err error
	switch {
	case params.Action != crp.Renew && params.Action != crp.Release:
		err = crp.InvalidField("action", `must be "renew" or "release"`)
	case params.LeaseID == "":
		err = crp.InvalidField("leaseId", "is required")
	case params.Action == crp.Release:
		result, err = b.release(ctx, p, lease.ID(params.LeaseID), record)
	default:
		for result, err = b.renew(ctx, p, params, record); errors.Is(err, lease.ErrConflict); {
			b.leases.Drop(lease.ID(params.LeaseID).Key())
			result, err = b.renew(ctx, p, params, record)
		}
	}
	if err != nil {
		return nil, b.refuse(record, err)
	}
	return result, nil
}

func (b *Broker) renew(ctx context.Context, p Principal, params *crp.LeaseParams, record *audit.Record) (*crp.LeaseResult, error) {
	cfg, now := b.Config(), b.now()
	ttl, err := parseTTL(params.TTL)
	if err = cmp.Or(err, atMost("subjectToken", len(params.SubjectToken), maxSubjectTokenBytes)); err != nil {
		return nil, err
	}
	h, err := b.own(ctx, p, lease.ID(params.LeaseID))
	if err != nil {
		return nil, err
	}
	record.Party = b.partyOf(h.Lease, nil)
	c, err := b.usable(ctx, cfg, nil, h, now)
	if err != nil {
		return nil, err
	}
	record.Party = b.partyOf(h.Lease, c[1:])

	service := cfg.Service(h.Terms.Service)
	ttl = min(ttl, service.MaxTTL)
	l, err := renewed(ctx, service, c, secret.New(params.SubjectToken), now, ttl)
	if err != nil {
		return nil, err
	}
	l.Caller.Claims = p.Caller.Claims
	decision, _, err := b.authorize(ctx, cfg, service, l)
	if record.Grant = decision.Grant; err != nil {
		return nil, err
	}
	var consent *Approval
	if decision.Effect == policy.RequireApproval && !approved(l) {
		if consent, err = b.seekApproval(ctx, l, ttl, decision, record); err != nil {
			return nil, err
		}
	}
	if err := b.reissue(ctx, h, l, consent, record); err != nil {
		return nil, err
	}
	described := describe(service, l)
	return &crp.LeaseResult{Lease: &described, ProxyBaseURL: baseURL(cfg, l.ID)}, nil
}

// renewed drafts the first lease of a chain with a new expiry, and perhaps a new subjectToken.
func renewed(ctx context.Context, service *config.Service, c chain, subjectToken secret.Value, now time.Time, ttl time.Duration) (*lease.Lease, error) {
	l := *c[0].Lease
	l.GrantedAt, l.ExpiresAt = now, now.Add(ttl)
	if len(c) > 1 {
		l.EndBy(c[1:].expiresAt())
	}
	if l.Lifetime() > service.MaxLifetime {
		left := max(l.CreatedAt.Add(service.MaxLifetime).Sub(now), 0)
		return nil, crpErrorf(crp.LeaseNotRenewable, "the lease would pass the service's max_lifetime, of which %d seconds are left", int64(left.Seconds()))
	}
	if l.Terms.Limits.Within(service.Limits) != l.Terms.Limits {
		return nil, crp.NewError(crp.LeaseNotRenewable, "the service's limits are now lower than the lease's; take a new one")
	}
	if subjectToken.IsZero() || subjectToken.Equal(c.root().Terms.SubjectToken.Value) {
		return &l, nil
	}
	if l.Depth > 0 || l.Terms.User == "" {
		return nil, crp.InvalidField("subjectToken", "can be replaced only on a root lease, of a service that verifies it with subject_token")
	}
	user, err := verifyUser(ctx, service, subjectToken)
	if err != nil {
		return nil, err
	}
	if user != l.Terms.User {
		return nil, crp.NewError(crp.PolicyDenied, "the subjectToken is another user's")
	}
	l.Terms.SubjectToken.Value, l.Approval = subjectToken, nil // an approval binds the token that it was asked with
	return &l, nil
}

// reissue audits and stores a renewal that may be granted.
func (b *Broker) reissue(ctx context.Context, old *held, l *lease.Lease, consent *Approval, record *audit.Record) error {
	if err := b.stamp(ctx, l); err != nil {
		return err
	}
	if !slices.Equal(l.Generations, old.Generations) {
		return errRevoked // a renewal must not carry a lease into a new generation
	}
	if err := b.takeApproval(ctx, consent, l, record); err != nil {
		return err
	}
	// The record comes first, because the holder can use a renewal without being told of it.
	record.Decision, record.ExpiresAt = string(policy.Allow), l.ExpiresAt
	var err error = errAudit
	ctx = context.WithoutCancel(ctx)
	if b.write(record) == nil {
		err = b.store.ReplaceLease(ctx, old.sealed, b.entry(l))
	}
	if err != nil {
		b.returnApproval(ctx, consent)
		return err
	}
	return b.store.Publish(ctx, leaseName(old.key))
}
