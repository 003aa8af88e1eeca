package records

import (
	"context"
	"errors"

	"github.com/fxamacker/cbor/v2"

	"github.com/leasegate/leasegate/internal/seal"
	"github.com/leasegate/leasegate/lease"
)

// Resealed reports whether the store needs no other key than this replica's master key.
func (b *Book) Resealed(ctx context.Context) (bool, error) {
	marker, err := b.store.Record(ctx, keyName)
	return b.keyring.Current(marker), err
}

// FinishResealing reseals the fleet's key, which goes last and so marks the end:
// from then on the old master key is not needed, and is not enough.
func (b *Book) FinishResealing(ctx context.Context) error { return b.Reseal(ctx, keyName) }

// Reseal seals a record with the current master key.
func (b *Book) Reseal(ctx context.Context, name string) error {
	old, record, err := open[cbor.RawMessage](ctx, b, name)
	if errors.Is(err, seal.ErrUnknownKey) {
		return nil // it was lost before this rotation began
	}
	if record == nil || b.keyring.Current(old) {
		return err
	}
	err = b.store.Swap(ctx, lease.Write{Name: name, Old: old, New: seal.Record(b.keyring, name, record), ExpiresAt: record.ExpiresAt})
	if errors.Is(err, lease.ErrConflict) {
		return nil // whoever wrote in between used the current key
	}
	return err
}
