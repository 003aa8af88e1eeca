// Package records keeps the fleet's typed records in the store, sealed under their names.
//
// Nothing is read or written until the fleet's key has opened, so a replica with the
// wrong master key, or of an earlier version, spoils nothing. A forged record counts
// as missing, unless its type is [Salvaged]. One that another replica may be able to open
// is never overwritten.
package records

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/leasegate/leasegate/broker/internal/bulk"
	"github.com/leasegate/leasegate/internal/seal"
	"github.com/leasegate/leasegate/lease"
)

// Book is one replica's way to the records. It is safe for concurrent use.
type Book struct {
	store   lease.Store
	keyring *seal.Keyring
	log     *slog.Logger

	key      atomic.Pointer[fleetKey]
	wrongKey atomic.Bool
}

// New returns a book that has not yet touched the store.
func New(store lease.Store, keyring *seal.Keyring, log *slog.Logger) *Book {
	return &Book{store: store, keyring: keyring, log: log}
}

// NewReader returns a book that is only for reading, and so leaves even an empty store as it is.
func NewReader(store lease.Store, keyring *seal.Keyring, log *slog.Logger) *Book {
	b := New(store, keyring, log)
	b.key.Store(new(fleetKey)) // reading needs none
	return b
}

// envelope is what is sealed under a record's name. Its field numbers, and those
// of what it holds, are a stored format.
type envelope[T any] struct {
	Value     T         `cbor:"1,keyasint"`
	ExpiresAt time.Time `cbor:"2,keyasint,omitzero"`
	// Layout is set on the fleet's key alone: see storeLayout.
	Layout int `cbor:"3,keyasint,omitempty"`
}

// Write is what an update does to a record.
type Write struct {
	// ExpiresAt is when the record leaves the store. Zero is never.
	ExpiresAt time.Time
	Skip      bool // leave it as it is
	Remove    bool
	Durable   bool
}

// Salvaged is a type whose damaged records must not pass for missing ones. Such a
// record reads as a zero value on which MarkDamaged has been called.
type Salvaged interface{ MarkDamaged() }

// Read returns a record, or nil if there is none.
func Read[T any](ctx context.Context, b *Book, name string) (*T, error) {
	if err := b.Ready(ctx); err != nil {
		return nil, err
	}
	_, record, err := open[T](ctx, b, name)
	if record == nil {
		return nil, err
	}
	return &record.Value, nil
}

// Update changes a record atomically and returns it. The change gets a zero value
// if there is none, and runs again if another writer got in first.
func Update[T any](ctx context.Context, b *Book, name string, change func(*T) (Write, error)) (*T, error) {
	if err := b.Ready(ctx); err != nil {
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
		if err != nil || w.Skip || w.Remove && old == nil {
			return &record.Value, err
		}
		swap := lease.Write{Name: name, Old: old, ExpiresAt: w.ExpiresAt, Durable: w.Durable}
		if !w.Remove {
			record.ExpiresAt = w.ExpiresAt
			swap.New = seal.Record(b.keyring, name, record)
		}
		if err := b.store.Swap(ctx, swap); !errors.Is(err, lease.ErrConflict) {
			return &record.Value, err
		}
	}
}

// Put writes a record whatever it held.
func Put[T any](ctx context.Context, b *Book, name string, value T, expiresAt time.Time) error {
	_, err := Update(ctx, b, name, func(old *T) (Write, error) {
		*old = value
		return Write{ExpiresAt: expiresAt}, nil
	})
	return err
}

// Remove deletes a record whatever it held.
func (b *Book) Remove(ctx context.Context, name string) error {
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
func open[T any](ctx context.Context, b *Book, name string) (sealed []byte, record *envelope[T], err error) {
	if sealed, err = b.store.Record(ctx, name); sealed == nil {
		return nil, nil, err
	}
	record, err = seal.OpenRecord[envelope[T]](b.keyring, name, sealed)
	switch {
	case errors.Is(err, seal.ErrForged):
		b.log.Warn("ignoring a stored record", "record", name, "error", err)
		record = new(envelope[T])
		if value, ok := any(&record.Value).(Salvaged); ok {
			value.MarkDamaged()
			return sealed, record, nil
		}
		return sealed, nil, nil
	case err != nil:
		return nil, nil, fmt.Errorf("the record %q does not open: %w", name, err)
	}
	return sealed, record, nil
}

// rollPage is how many members of a roll are fetched at a time.
const rollPage = 500

// Pages yields all the live members of a roll, a page at a time.
func (b *Book) Pages(ctx context.Context, roll string) iter.Seq2[[]string, error] {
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

// ReadAll returns the records that a roll lists by name.
func ReadAll[T any](ctx context.Context, b *Book, roll string) ([]T, error) {
	records := []T{}
	for names, err := range b.Pages(ctx, roll) {
		page, reading := bulk.Map(names, func(name string) (*T, error) { return Read[T](ctx, b, name) })
		if err = cmp.Or(err, reading); err != nil {
			return nil, err
		}
		for _, record := range page {
			if record != nil {
				records = append(records, *record)
			}
		}
	}
	return records, nil
}
