package broker

import (
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/leasegate/leasegate/broker/internal/bulk"
	"github.com/leasegate/leasegate/broker/internal/tokens"
	"github.com/leasegate/leasegate/lease"
)

// finishRotation seals everything in the store with the current master key, once
// every replica seals with it.
func (b *Broker) finishRotation(ctx context.Context) error {
	done, err := b.book.Resealed(ctx)
	if err != nil || done {
		return err
	}
	replicas, err := b.Replicas(ctx)
	if err != nil || slices.ContainsFunc(replicas, func(r Replica) bool { return r.KeyID != b.keyring.KeyID() }) {
		return err
	}

	work, workCtx := errgroup.WithContext(ctx)
	work.SetLimit(bulk.Width)
	for _, kind := range []string{kindStanding, kindBinding, tokens.Kind, kindApproval, kindLogin, kindMark, kindAnchor} {
		names, listing := b.store.RecordNames(workCtx, kind)
		err = errors.Join(err, listing)
		for _, name := range names {
			work.Go(func() error { return b.book.Reseal(workCtx, name) })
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
	if err := b.book.FinishResealing(ctx); err != nil {
		return err
	}
	b.log.Info("the store is sealed with the new master key; other keys are no longer needed for it", "keyId", b.keyring.KeyID())
	return nil
}

func (b *Broker) resealLease(ctx context.Context, h *held) error {
	if b.keyring.Current(h.sealed) {
		return nil
	}
	err := b.store.ReplaceLease(ctx, h.sealed, b.entry(h.Lease))
	if errors.Is(err, lease.ErrConflict) || errors.Is(err, lease.ErrGone) {
		return nil // whoever wrote in between used the current key
	}
	return err
}
