package broker

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/leasegate/leasegate/broker/internal/bulk"
	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/internal/audit"
	"github.com/leasegate/leasegate/lease"
)

// Revoke ends a lease and its descendants. Once it has returned, no replica admits a request on them.
func (b *Broker) Revoke(ctx context.Context, p Principal, params *crp.RevokeParams) (*crp.RevokeResult, *crp.Error) {
	record := p.newRecord(audit.Revoke, crp.MethodRevoke)
	err := checkCause(params.Reason, params.Detail)
	switch {
	case p.IsSession():
		err = errSessionOnly()
	case params.LeaseID == "":
		err = crp.InvalidField("leaseId", "is required")
	}
	if err != nil {
		return nil, b.refuse(record, err)
	}
	record.Reason, record.Detail = string(cmp.Or(params.Reason, crp.ManualRevocation)), params.Detail
	_, ended, err := b.revokeOwn(ctx, p, lease.ID(params.LeaseID), record)
	if err != nil {
		return nil, b.refuse(record, err)
	}
	result := &crp.RevokeResult{Revoked: true, LeaseID: params.LeaseID, RevokedAt: b.now()}
	for _, h := range ended {
		result.AffectedLeases = append(result.AffectedLeases, string(h.ID))
	}
	return result, nil
}

func checkCause(reason crp.Reason, detail string) error {
	if !slices.Contains([]crp.Reason{"", crp.CredentialCompromised, crp.PolicyViolation, crp.ManualRevocation, crp.Rotation}, reason) {
		return crp.InvalidField("reason", "must be credential_compromised, policy_violation, manual_revocation or rotation")
	}
	return atMost("detail", len(detail), maxDetailBytes)
}

func (b *Broker) release(ctx context.Context, p Principal, id lease.ID, record *audit.Record) (*crp.LeaseResult, error) {
	record.Event = audit.Release
	h, _, err := b.revokeOwn(ctx, p, id, record)
	if err != nil {
		return nil, err
	}
	if h.revoked {
		return nil, errRevoked
	}
	return &crp.LeaseResult{Released: true, LeaseID: string(id)}, nil
}

// revokeOwn ends one of the principal's leases. It goes through every step even
// for one that is marked already, since an earlier attempt may have stopped short.
func (b *Broker) revokeOwn(ctx context.Context, p Principal, id lease.ID, record *audit.Record) (h *held, ended []*held, err error) {
	if h, err = b.own(ctx, p, id); errors.Is(err, errUnknown) {
		return nil, nil, err
	} else if err != nil {
		return nil, nil, errUnconfirmed
	}
	ended, err = b.revokeAndRecord(ctx, h, record)
	return h, ended, err
}

func (b *Broker) revokeAndRecord(ctx context.Context, h *held, record *audit.Record) ([]*held, error) {
	operator := record.Operator
	record.Party = b.partyOf(h.Lease, b.ancestorsOf(ctx, h))
	record.Operator = operator
	ended, err := b.revoke(ctx, h.key)
	if len(ended) > 0 {
		done := *record
		done.Affected = fingerprints(ended)
		b.record(&done)
	}
	return ended, err
}

// ancestorsOf returns as many of a lease's ancestors as can be read, live or not.
func (b *Broker) ancestorsOf(ctx context.Context, h *held) (ancestors chain) {
	for !h.Parent.IsZero() {
		if h, _ = b.leases.Get(ctx, h.Parent); h == nil {
			break
		}
		ancestors = append(ancestors, link{held: h})
	}
	return ancestors
}

// revoke ends a subtree, and returns once every replica knows. Only its top is
// published, because admission checks a lease's ancestors.
func (b *Broker) revoke(ctx context.Context, key lease.Key) ([]*held, error) {
	ctx = context.WithoutCancel(ctx) // a caller who hangs up must not leave it half done
	ended, err := b.bury(ctx, key)
	if errors.Is(err, lease.ErrGone) {
		return nil, cmp.Or(b.confirm(ctx, nil, leaseName(key)), error(errUnknown))
	}
	return ended, b.confirm(ctx, err, leaseName(key))
}

// bury marks a subtree revoked and takes it off its rolls. It returns the lease
// and those of its descendants that had not expired.
func (b *Broker) bury(ctx context.Context, key lease.Key) ([]*held, error) {
	stored, err := b.store.RevokeTree(ctx, key)
	now := b.now()
	ended := slices.DeleteFunc(b.openLeases(stored), func(h *held) bool { return h.key != key && !now.Before(h.ExpiresAt) })

	members := map[string][]string{}
	for _, h := range ended {
		for _, roll := range b.rollsOf(h.Lease, h.key) {
			members[roll.Name] = append(members[roll.Name], string(h.key[:]))
		}
	}
	var strikes errgroup.Group
	strikes.SetLimit(bulk.Width)
	for roll, keys := range members {
		strikes.Go(func() error { return b.store.Strike(ctx, roll, keys...) })
	}
	_ = strikes.Wait() // what stays on a roll leaves it at its expiry
	return ended, err
}

// sweep buries the leases of some rolls that a change of standing has ended, and
// returns their fingerprints. They are refused already; this frees what they hold.
func (b *Broker) sweep(ctx context.Context, filter LeaseFilter) []string {
	ctx = context.WithoutCancel(ctx)
	var (
		mu       sync.Mutex
		affected = []string{}
		burials  errgroup.Group
	)
	burials.SetLimit(bulk.Width)
	for h, err := range b.enrolled(ctx, filter) {
		if err != nil {
			b.log.Warn("some ended leases stay listed until they expire", "error", err)
			break
		}
		burials.Go(func() error {
			if _, err := b.stands(ctx, h, b.now()); errors.Is(err, errRevoked) || errors.Is(err, errQuarantined) {
				ended, _ := b.bury(ctx, h.key)
				mu.Lock()
				defer mu.Unlock()
				affected = append(affected, fingerprints(ended)...)
			}
			return nil
		})
	}
	_ = burials.Wait() // none fails
	slices.Sort(affected)
	return slices.Compact(affected)
}

func fingerprints(leases []*held) []string {
	prints := make([]string, len(leases))
	for i, h := range leases {
		prints[i] = h.key.Fingerprint()
	}
	return prints
}
