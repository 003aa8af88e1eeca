// Package storetest is the contract that every [lease.Store] passes.
//
// Each case draws its own keys and names, so cases run in parallel and a store need
// not be empty. Conflicts are forced by the order of calls, and contention is
// tested apart from that. No case waits out a rate's minute or a whole [lease.Grace].
package storetest

import (
	"bytes"
	"crypto/rand"
	"errors"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/leasegate/leasegate/internal/testenv"
	"github.com/leasegate/leasegate/lease"
)

// Factory opens a store that is ready to serve. The suite closes it.
type Factory func(t *testing.T) lease.Store

// Run tests what one store promises.
func Run(t *testing.T, open Factory) {
	for _, cases := range []map[string]func(subject){leaseCases, meterCases, recordCases, rollCases, replicaCases} {
		for name, test := range cases {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				test(newSubject(t, open))
			})
		}
	}
}

// RunFleet tests what replicas promise each other. Stores from open must share their state.
func RunFleet(t *testing.T, open Factory) {
	for name, test := range fleetCases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(newSubject(t, open), newSubject(t, open))
		})
	}
}

// subject is a store under test.
type subject struct {
	lease.Store
	t *testing.T
}

func newSubject(t *testing.T, open Factory) subject {
	store := open(t)
	t.Cleanup(func() {
		if err := store.Close(); err != nil {
			t.Errorf("Close: %v", err)
		}
	})
	return subject{store, t}
}

// is fails unless err is want, which may be nil.
func (s subject) is(err, want error) {
	s.t.Helper()
	if !errors.Is(err, want) {
		s.t.Fatalf("got error %v, want %v", err, want)
	}
}

// full fails unless err says that a cap is reached, and returns the wait.
func (s subject) full(err error, want lease.Cap) time.Duration {
	s.t.Helper()
	full, ok := errors.AsType[*lease.FullError](err)
	if !ok || full.Cap != want {
		s.t.Fatalf("got error %v, want the %s cap", err, want)
	}
	return full.RetryAfter
}

func equal[T comparable](s subject, what string, got, want T) {
	s.t.Helper()
	if got != want {
		s.t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func same[T comparable](s subject, what string, got []T, want ...T) {
	s.t.Helper()
	if !slices.Equal(got, want) {
		s.t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

// unique returns a name that no other case uses.
func unique(prefix string) string { return prefix + rand.Text() }

// entry returns a lease that lasts an hour. Its bytes include a store's likely separators.
func (s subject) entry(parent lease.Key, rolls ...lease.Roll) lease.Entry {
	key := lease.NewID().Key()
	if !parent.IsZero() {
		key[0] = parent.Shard()
	}
	return lease.Entry{
		Key: key, Parent: parent, Sealed: []byte(unique("ab:\x00\xff\r\n")),
		ExpiresAt: s.Now().Add(time.Hour), Metered: true, Rolls: rolls,
	}
}

func (s subject) create(parent lease.Key, rolls ...lease.Roll) lease.Entry {
	s.t.Helper()
	e := s.entry(parent, rolls...)
	s.is(s.CreateLease(s.t.Context(), e), nil)
	return e
}

// find returns a lease, or nil if it is missing.
func (s subject) find(key lease.Key) *lease.Stored {
	s.t.Helper()
	found, err := s.Leases(s.t.Context(), []lease.Key{key})
	if s.is(err, nil); len(found) == 0 {
		return nil
	}
	return &found[0]
}

func (s subject) holds(e lease.Entry, revoked bool) {
	s.t.Helper()
	got := s.find(e.Key)
	if got == nil {
		s.t.Fatal("the lease is missing")
	}
	if got.Key != e.Key || !bytes.Equal(got.Sealed, e.Sealed) || got.Revoked != revoked {
		s.t.Fatalf("got %q, revoked %v; want %q, revoked %v", got.Sealed, got.Revoked, e.Sealed, revoked)
	}
}

func (s subject) lacks(key lease.Key) {
	s.t.Helper()
	if s.find(key) != nil {
		s.t.Fatal("the lease is there")
	}
}

// awaitPast returns once the store's clock is well past a time.
func (s subject) awaitPast(when time.Time) {
	s.t.Helper()
	testenv.Eventually(s.t, "the store's clock moves on", func() bool { return s.Now().After(when.Add(time.Millisecond)) })
}

// race runs n attempts at once, and returns how many succeeded. The others must be refusals.
func (s subject) race(n int, refused func(error) bool, attempt func(i int) error) (succeeded int) {
	s.t.Helper()
	outcomes := make([]error, n)
	var attempts sync.WaitGroup
	for i := range n {
		attempts.Go(func() { outcomes[i] = attempt(i) })
	}
	attempts.Wait()
	for _, err := range outcomes {
		if err == nil {
			succeeded++
		} else if !refused(err) {
			s.t.Fatalf("unexpected error: %v", err)
		}
	}
	return succeeded
}

func by(want error) func(error) bool { return func(err error) bool { return errors.Is(err, want) } }

func byCap(err error) bool {
	_, ok := errors.AsType[*lease.FullError](err)
	return ok
}
