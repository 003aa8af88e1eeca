package broker

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/leasegate/leasegate/internal/seal"
	"github.com/leasegate/leasegate/lease"
)

// The kinds of name that are stored or published.
const (
	kindLease    = "lease"
	kindStanding = "standing"
	kindBinding  = "binding"
	kindToken    = "token"
	kindApproval = "approval"
	kindLogin    = "login"
	kindMark     = "mark"
	kindReplica  = "replica"
	kindAnchor   = "anchor"
	kindFleet    = "fleet"
	kindBar      = "bar" // published only
)

// envelope is what is sealed under a record's name. Its field numbers, and those
// of what it holds, are a stored format.
type envelope[T any] struct {
	Value     T         `cbor:"1,keyasint"`
	ExpiresAt time.Time `cbor:"2,keyasint,omitzero"`
	// Layout is set on the fleet's key alone: see storeLayout.
	Layout int `cbor:"3,keyasint,omitempty"`
}

// write is what an update does to a record.
type write struct {
	// expiresAt is when the record leaves the store. Zero is never.
	expiresAt time.Time
	skip      bool // leave it as it is
	remove    bool
	durable   bool
}

// read returns a record, or nil if there is none.
func read[T any](ctx context.Context, b *Broker, name string) (*T, error) {
	if _, err := b.fleetKey(ctx); err != nil {
		return nil, err
	}
	_, record, err := open[T](ctx, b, name)
	if record == nil {
		return nil, err
	}
	return &record.Value, nil
}

// update changes a record atomically and returns it. The change gets a zero value
// if there is none, and runs again if another writer got in first.
func update[T any](ctx context.Context, b *Broker, name string, change func(*T) (write, error)) (*T, error) {
	if _, err := b.fleetKey(ctx); err != nil {
		return nil, err
	}
	for {
		old, record, err := open[T](ctx, b, name)
		if err != nil {
			return nil, err
		}
		if record == nil {
			record = new(envelope[T])
		}
		w, err := change(&record.Value)
		if err != nil || w.skip || w.remove && old == nil {
			return &record.Value, err
		}
		swap := lease.Write{Name: name, Old: old, ExpiresAt: w.expiresAt, Durable: w.durable}
		if !w.remove {
			record.ExpiresAt = w.expiresAt
			swap.New = seal.Record(b.keyring, name, record)
		}
		if err := b.store.Swap(ctx, swap); !errors.Is(err, lease.ErrConflict) {
			return &record.Value, err
		}
	}
}

// put writes a record whatever it held.
func put[T any](ctx context.Context, b *Broker, name string, value T, expiresAt time.Time) error {
	_, err := update(ctx, b, name, func(old *T) (write, error) {
		*old = value
		return write{expiresAt: expiresAt}, nil
	})
	return err
}

// remove deletes a record whatever it held.
func remove(ctx context.Context, b *Broker, name string) error {
	for {
		old, err := b.store.Record(ctx, name)
		if old == nil {
			return err
		}
		if err := b.store.Swap(ctx, lease.Write{Name: name, Old: old}); !errors.Is(err, lease.ErrConflict) {
			return err
		}
	}
}

// open treats a forged record as a missing one: whoever could forge it could as
// well have deleted it, and that way the fleet recovers unaided. A record from
// another key or a later version is an error, so that it is never overwritten.
func open[T any](ctx context.Context, b *Broker, name string) (sealed []byte, record *envelope[T], err error) {
	if sealed, err = b.store.Record(ctx, name); sealed == nil {
		return nil, nil, err
	}
	record, err = seal.OpenRecord[envelope[T]](b.keyring, name, sealed)
	switch {
	case errors.Is(err, seal.ErrForged):
		b.log.Warn("ignoring a stored record", "record", name, "error", err)
		return sealed, nil, nil
	case err != nil:
		return nil, nil, fmt.Errorf("the record %q does not open: %w", name, err)
	}
	return sealed, record, nil
}

// rollPage is how many members of a roll are fetched at a time.
const rollPage = 500

// pages yields all the live members of a roll, a page at a time.
func (b *Broker) pages(ctx context.Context, roll string) iter.Seq2[[]string, error] {
	return func(yield func([]string, error) bool) {
		for cursor := ""; ; {
			members, next, err := b.store.Members(ctx, roll, cursor, rollPage)
			if !yield(members, err) || err != nil || next == "" {
				return
			}
			cursor = next
		}
	}
}

// readAll returns the records that a roll lists by name.
func readAll[T any](ctx context.Context, b *Broker, roll string) ([]T, error) {
	records := []T{}
	for names, err := range b.pages(ctx, roll) {
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			record, err := read[T](ctx, b, name)
			if err != nil {
				return nil, err
			}
			if record != nil {
				records = append(records, *record)
			}
		}
	}
	return records, nil
}
