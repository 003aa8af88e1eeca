// Package boltstore is the embedded store: one bbolt file, held by one process.
//
// Every step is decided in memory under one lock, and returns only once its rows
// are on disk. Steps that arrive during a commit share the next one. Rows are
// numbered in order of creation, so that a commit touches few pages; whatever
// finds a row (keys, trees, rolls, expiries) is rebuilt when the file is opened.
// Concurrency slots are never written, so they end with the process.
//
// Nothing can tell that the file was replaced by an older copy of itself.
package boltstore

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidwall/btree"

	"github.com/leasegate/leasegate/internal/wait"
	"github.com/leasegate/leasegate/lease"
)

const (
	sweepEvery = time.Second
	// sweepLimit bounds how long a sweep holds the lock.
	sweepLimit = 2000
)

var errClosed = errors.New("the store is closed")

// Store implements [lease.Store].
type Store struct {
	mu       sync.Mutex
	file     *file
	leases   map[lease.Key]*node
	records  map[string]place
	rolls    map[string]*roll
	expiries *btree.BTreeG[expiry]

	clock   clock
	watcher atomic.Pointer[func([]string)]

	stop    context.CancelFunc
	workers sync.WaitGroup
}

var _ lease.Store = (*Store)(nil)

// Open opens the store in a file, which it creates if there is none.
func Open(path string) (*Store, error) {
	s := &Store{
		leases:   map[lease.Key]*node{},
		records:  map[string]place{},
		rolls:    map[string]*roll{},
		expiries: btree.NewBTreeGOptions(expiry.before, btree.Options{NoLocks: true}),
	}
	var err error
	if s.file, err = openFile(path, &s.mu, s.index); err != nil {
		return nil, fmt.Errorf("opening the store %s: %w", path, err)
	}
	ctx, stop := context.WithCancel(context.Background())
	s.stop = stop
	s.recallSetback(ctx)
	s.workers.Go(func() { s.watchClock(ctx, wallClock) })
	s.workers.Go(func() { s.file.commitUntil(ctx.Done()) })
	s.workers.Go(func() { wait.Every(ctx, sweepEvery, s.sweep) })
	return s, nil
}

// index enters a row that was found in the file.
func (s *Store) index(id rowID, r *row) {
	switch {
	case r.Lease != nil:
		s.indexLease(id, r.Lease)
	case r.Meter != nil:
		if n := s.leases[r.Meter.Key]; n != nil {
			n.meter = &meter{id: id, meterRow: *r.Meter}
		}
	case r.Record != nil:
		s.indexRecord(id, r.Record)
	case r.Member != nil:
		s.list(r.Member.Roll, member{name: r.Member.Name, expires: r.Member.Expires, id: id})
	}
}

// Close finishes the steps under way and lets go of the file.
func (s *Store) Close() error {
	s.mu.Lock()
	s.file.closed = true
	s.mu.Unlock()
	s.stop()
	s.workers.Wait()
	return s.file.db.Close()
}

// read runs a step under the lock, and does not wait for the disk.
func (s *Store) read(ctx context.Context, step func(now instant) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.file.closed {
		return errClosed
	}
	return step(instantOf(s.Now()))
}

// write runs a step and waits for its rows. While the disk is failing it takes
// no step, so that unwritten rows cannot pile up.
func (s *Store) write(ctx context.Context, step func(now instant) error) error {
	return s.writeRegardless(ctx, func(now instant) error {
		if err := s.file.failure(); err != nil {
			return err
		}
		return step(now)
	})
}

func (s *Store) writeRegardless(ctx context.Context, step func(now instant) error) error {
	var commit *batch
	err := s.read(ctx, func(now instant) error {
		err := step(now)
		if err == nil {
			commit = s.file.flush()
		}
		return err
	})
	if err != nil {
		return err
	}
	<-commit.done
	if commit.err != nil {
		return fmt.Errorf("%w: %w", lease.ErrUnconfirmed, commit.err)
	}
	return nil
}

// Epoch is drawn when the file is made, and never changes.
func (s *Store) Epoch() uint64 { return s.file.epoch }

// Watch implements [lease.Fleet].
func (s *Store) Watch(changed func(names []string)) { s.watcher.Store(&changed) }

// Publish tells the only replica, which is this one.
func (s *Store) Publish(_ context.Context, names ...string) error {
	if changed := s.watcher.Load(); changed != nil && len(names) > 0 {
		(*changed)(names)
	}
	return nil
}

// Fresh is always true, because no other process can write.
func (s *Store) Fresh() bool { return true }

// Ready fails from a failed commit until one succeeds.
func (s *Store) Ready() error { return s.file.failure() }
