package records

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"errors"

	"github.com/leasegate/leasegate/internal/seal"
	"github.com/leasegate/leasegate/lease"
)

const (
	keyName = "fleet:key"
	// storeLayout is the version of the names, rolls and counters in a store. It is
	// kept with the fleet's key, which a replica reads before it touches anything.
	storeLayout = 1
)

// ErrWrongKey keeps a replica from serving, and from writing what the others could not read.
var ErrWrongKey = errors.New("this replica's master key is not the one that sealed the store")

// ErrLaterLayout does the same for a store that a later version has rearranged.
var ErrLaterLayout = errors.New("the store has the layout of a later version of Leasegate")

// fleetKey keys the hashes that name stored things. It is sealed under the master
// key instead of being derived from it each time, so that names survive a rotation,
// and a replica that cannot open it knows that its master key is wrong.
type fleetKey [sha256.Size]byte

// Ready says why the store's records are closed to this replica, or nil. Once it has
// succeeded it costs no I/O.
func (b *Book) Ready(ctx context.Context) error {
	_, err := b.fleetKey(ctx)
	return err
}

// Recheck is [Book.Ready], from the store.
func (b *Book) Recheck(ctx context.Context) error {
	_, err := b.checkKey(ctx)
	return err
}

func (b *Book) fleetKey(ctx context.Context) (*fleetKey, error) {
	switch key := b.key.Load(); {
	case key != nil:
		return key, nil
	case b.wrongKey.Load():
		return nil, ErrWrongKey
	}
	return b.checkKey(ctx)
}

// checkKey reads the fleet's key, and writes it if the store has none.
func (b *Book) checkKey(ctx context.Context) (*fleetKey, error) {
	for {
		old, record, err := open[fleetKey](ctx, b, keyName)
		switch {
		case errors.Is(err, seal.ErrUnknownKey), err == nil && record == nil && b.wrongKey.Load():
			if b.key.Store(nil); !b.wrongKey.Swap(true) {
				b.log.Error(ErrWrongKey.Error(), "keyId", b.keyring.KeyID(), "hint", "give every replica the same master_key, or list the fleet's under other_keys")
			}
			return nil, ErrWrongKey
		case err != nil:
			return nil, err
		case record != nil && record.Layout > storeLayout:
			b.key.Store(nil)
			return nil, ErrLaterLayout
		case record != nil:
			b.wrongKey.Store(false)
			b.key.Store(&record.Value)
			return &record.Value, nil
		}
		record = &envelope[fleetKey]{Value: b.keyring.Digest("fleet", nil), Layout: storeLayout}
		if known := b.key.Load(); known != nil {
			record.Value = *known
		}
		err = b.store.Swap(ctx, lease.Write{Name: keyName, Old: old, New: seal.Record(b.keyring, keyName, record)})
		if err != nil && !errors.Is(err, lease.ErrConflict) {
			return nil, err
		}
	}
}

// Digest is a keyed hash of some parts that is the same on every replica, and
// stays so when the master key is rotated.
func (b *Book) Digest(ctx context.Context, parts ...string) (sum [sha256.Size]byte, err error) {
	key, err := b.fleetKey(ctx)
	if err != nil {
		return sum, err
	}
	input := make([]byte, 0, 256)
	for _, part := range parts {
		input = append(binary.AppendUvarint(input, uint64(len(part))), part...)
	}
	mac := hmac.New(sha256.New, key[:])
	mac.Write(input)
	return [sha256.Size]byte(mac.Sum(nil)), nil
}
