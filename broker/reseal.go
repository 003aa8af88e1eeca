package broker

import (
	"context"
	"errors"
	"slices"

	"github.com/fxamacker/cbor/v2"
	"golang.org/x/sync/errgroup"

	"github.com/leasegate/leasegate/internal/seal"
	"github.com/leasegate/leasegate/lease"
)

// finishRotation seals everything in the store with the current master key, once
// every replica seals with it. The fleet's key goes last and so marks the end:
// from then on the old master key is not needed, and is not enough.
func (b *Broker) finishRotation(ctx context.Context) error {
	marker, err := b.store.Record(ctx, fleetKeyName)
	if err != nil || b.keyring.Current(marker) {
		return err
	}
	replicas, err := b.Replicas(ctx)
	if err != nil || slices.ContainsFunc(replicas, func(r Replica) bool { return r.KeyID != b.keyring.KeyID() }) {
		return err
	}

	work, workCtx := errgroup.WithContext(ctx)
	work.SetLimit(storeCalls)
	for _, kind := range []string{kindStanding, kindBinding, kindToken, kindApproval, kindLogin, kindMark, kindAnchor} {
		names, listing := b.store.RecordNames(workCtx, kind)
		err = errors.Join(err, listing)
		for _, name := range names {
			work.Go(func() error { return b.resealRecord(workCtx, name) })
		}
	}
	for h, listing := range b.enrolled(workCtx, LeaseFilter{}) {
		if err = errors.Join(err, listing); h != nil {
			work.Go(func() error { return b.resealLease(workCtx, h) })
		}
	}
	if err := errors.Join(err, work.Wait()); err != nil {
		return err
	}
	if err := b.resealRecord(ctx, fleetKeyName); err != nil {
		return err
	}
	b.log.Info("the store is sealed with the new master key; other keys are no longer needed for it", "keyId", b.keyring.KeyID())
	return nil
}

// A conflict is no failure in either of these: whoever wrote in between used the current key.

func (b *Broker) resealRecord(ctx context.Context, name string) error {
	old, record, err := open[cbor.RawMessage](ctx, b, name)
	if errors.Is(err, seal.ErrUnknownKey) {
		return nil // it was lost before this rotation began
	}
	if record == nil || b.keyring.Current(old) {
		return err
	}
	err = b.store.Swap(ctx, lease.Write{Name: name, Old: old, New: seal.Record(b.keyring, name, record), ExpiresAt: record.ExpiresAt})
	if errors.Is(err, lease.ErrConflict) {
		return nil
	}
	return err
}

func (b *Broker) resealLease(ctx context.Context, h *held) error {
	if b.keyring.Current(h.sealed) {
		return nil
	}
	err := b.store.ReplaceLease(ctx, h.sealed, b.entry(h.Lease))
	if errors.Is(err, lease.ErrConflict) || errors.Is(err, lease.ErrGone) {
		return nil
	}
	return err
}
