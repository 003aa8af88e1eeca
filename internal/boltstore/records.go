package boltstore

import (
	"bytes"
	"context"
	"strings"

	"github.com/leasegate/leasegate/lease"
)

type recordRow struct {
	Name   string  `cbor:"1,keyasint"`
	Value  []byte  `cbor:"2,keyasint"`
	Leaves instant `cbor:"3,keyasint"`
}

func (s *Store) indexRecord(id rowID, r *recordRow) {
	at := place{id, r.Leaves}
	s.records[r.Name] = at
	s.expiries.Set(expiry{place: at, record: r.Name})
}

func (s *Store) dropRecord(name string) {
	if at, ok := s.records[name]; ok {
		delete(s.records, name)
		s.expiries.Delete(expiry{place: at})
		s.file.delete(at.id)
	}
}

func (s *Store) record(name string, now instant) ([]byte, error) {
	at, ok := s.records[name]
	if !ok || at.leaves <= now {
		return nil, nil
	}
	r, err := s.file.get(at.id)
	if err != nil {
		return nil, err
	}
	return r.Record.Value, nil
}

// Record implements [lease.Records].
func (s *Store) Record(ctx context.Context, name string) (value []byte, err error) {
	err = s.read(ctx, func(now instant) error {
		value, err = s.record(name, now)
		return err
	})
	return value, err
}

// Swap implements [lease.Records]. Every write is durable, and one that asks to
// be takes effect even while the disk is failing.
func (s *Store) Swap(ctx context.Context, w lease.Write) error {
	write := s.write
	if w.Durable {
		write = s.writeRegardless
	}
	return write(ctx, func(now instant) error {
		held, err := s.record(w.Name, now)
		if err != nil {
			return err
		}
		if (held == nil) != (w.Old == nil) || !bytes.Equal(held, w.Old) {
			return lease.ErrConflict
		}
		s.dropRecord(w.Name)
		if w.New != nil {
			r := &recordRow{Name: w.Name, Value: w.New, Leaves: instantOf(w.ExpiresAt)}
			s.indexRecord(s.file.add(row{Record: r}), r)
		}
		return nil
	})
}

// RecordNames implements [lease.Records].
func (s *Store) RecordNames(ctx context.Context, kind string) (names []string, err error) {
	prefix := kind + ":"
	err = s.read(ctx, func(now instant) error {
		for name, at := range s.records {
			if at.leaves > now && strings.HasPrefix(name, prefix) {
				names = append(names, name)
			}
		}
		return nil
	})
	return names, err
}
