package boltstore

import (
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.etcd.io/bbolt"

	"github.com/leasegate/leasegate/lease"
	"github.com/leasegate/leasegate/lease/storetest"
)

func tempPath(t testing.TB) string { return filepath.Join(t.TempDir(), "data", "store.db") }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t testing.TB, path string) *Store {
	t.Helper()
	s, err := Open(path)
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

func entry(s *Store, parent lease.Key) lease.Entry {
	return lease.Entry{
		Key: lease.NewID().Key(), Parent: parent, Sealed: make([]byte, 350), Metered: true,
		ExpiresAt: s.Now().Add(time.Hour), Rolls: []lease.Roll{{Name: "caller"}, {Name: "identity:\xff"}, {Name: "all"}},
	}
}

// crash returns a store on a copy of the file, as it is at this moment.
func crash(t *testing.T, s *Store) *Store {
	t.Helper()
	path := filepath.Join(t.TempDir(), "copy.db")
	must(t, s.file.db.View(func(tx *bbolt.Tx) error { return tx.CopyFile(path, 0o600) }))
	return open(t, path)
}

func TestContract(t *testing.T) {
	storetest.Run(t, func(t *testing.T) lease.Store { return open(t, tempPath(t)) })
}

func TestWhatReturnedSurvivesACrash(t *testing.T) {
	s, ctx := open(t, tempPath(t)), t.Context()
	parent := entry(s, lease.Key{})
	child, revoked := entry(s, parent.Key), entry(s, parent.Key)
	for _, e := range []lease.Entry{parent, child, revoked} {
		must(t, s.CreateLease(ctx, e))
	}
	meters := []lease.Meter{{Key: child.Key, Limits: lease.Limits{Uses: 5, RatePerMinute: 2, Concurrency: 1}}}
	_, err := s.Spend(ctx, meters)
	must(t, err)
	must(t, s.Strike(ctx, "caller", string(child.Key[:]), string(revoked.Key[:])))
	must(t, s.Enroll(ctx, lease.Roll{Name: "caller"}, "\xfe", time.Time{}))
	must(t, s.Swap(ctx, lease.Write{Name: "agent:\xff", New: []byte("value")}))
	_, err = s.RevokeTree(ctx, revoked.Key)
	must(t, err)

	after := crash(t, s)
	if after.Epoch() != s.Epoch() {
		t.Error("the epoch changed")
	}
	if tree, err := after.Tree(ctx, parent.Key); len(tree) != 2 || tree[1].Key != child.Key {
		t.Errorf("the tree has %d leases (%v), want the parent and its live child", len(tree), err)
	}
	if members, _, _ := after.Members(ctx, "caller", "", 9); !slices.Equal(members, []string{string(parent.Key[:]), "\xfe"}) {
		t.Errorf("the roll is %q", members)
	}
	if value, _ := after.Record(ctx, "agent:\xff"); string(value) != "value" {
		t.Errorf("the record is %q", value)
	}
	receipt, err := after.Spend(ctx, meters) // the slot ended with the process
	must(t, err)
	receipt.Release(ctx)
	if _, err := after.Spend(ctx, meters); err == nil {
		t.Error("the rate was forgotten")
	}
	if used, _ := after.Used(ctx, child.Key); used != 2 {
		t.Errorf("%d uses, want 2", used)
	}
}

func TestOpenGuardsTheFile(t *testing.T) {
	path := tempPath(t)
	s := open(t, path)
	if _, err := Open(path); err == nil || !strings.Contains(err.Error(), "another process holds it") {
		t.Errorf("opening a file in use: %v", err)
	}
	must(t, s.Close())

	must(t, os.Chmod(path, 0o644))
	s = open(t, path)
	if info, _ := os.Stat(path); info.Mode().Perm() != 0o600 {
		t.Errorf("the mode is %v", info.Mode())
	}
	must(t, s.file.db.Update(func(tx *bbolt.Tx) error {
		return tx.Bucket(metaBucket).Put(formatKey, binary.BigEndian.AppendUint64(nil, formatVersion+1))
	}))
	must(t, s.Close())
	if _, err := Open(path); err == nil || !strings.Contains(err.Error(), "a newer Leasegate wrote it") {
		t.Errorf("opening a newer file: %v", err)
	}
}

func TestExpiredStateLeavesByItself(t *testing.T) {
	path := tempPath(t)
	synctest.Test(t, func(t *testing.T) {
		s, ctx := open(t, path), t.Context()
		parent := entry(s, lease.Key{})
		parent.ExpiresAt = s.Now().Add(time.Minute)
		child := entry(s, parent.Key)
		child.ExpiresAt = parent.ExpiresAt
		must(t, errors.Join(s.CreateLease(ctx, parent), s.CreateLease(ctx, child),
			s.Swap(ctx, lease.Write{Name: "token:a", New: []byte("a"), ExpiresAt: parent.ExpiresAt}),
			s.Enroll(ctx, lease.Roll{Name: "logins"}, "a", parent.ExpiresAt)))
		_, err := s.RevokeTree(ctx, child.Key)
		must(t, err)

		time.Sleep(lease.Grace)
		if found, err := s.Leases(ctx, []lease.Key{child.Key}); len(found) > 0 || err != nil {
			t.Errorf("a revoked lease after the grace: %v, %v", found, err)
		}
		time.Sleep(time.Minute + sweepEvery)
		synctest.Wait()
		for _, s := range []*Store{s, crash(t, s)} {
			if left := len(s.leases) + len(s.records) + len(s.rolls) + s.expiries.Len(); left > 0 {
				t.Errorf("%d things are left", left)
			}
		}
	})
}

func TestNoMinutePassesTheRate(t *testing.T) {
	path := tempPath(t)
	synctest.Test(t, func(t *testing.T) {
		const rate = 7
		s, random := open(t, path), rand.New(rand.NewPCG(1, 2))
		e := entry(s, lease.Key{})
		must(t, s.CreateLease(t.Context(), e))
		meters := []lease.Meter{{Key: e.Key, Limits: lease.Limits{RatePerMinute: rate}}}
		var admitted []time.Time
		for range 60 {
			time.Sleep(time.Duration(random.IntN(900)) * time.Millisecond)
			_, err := s.Spend(t.Context(), meters)
			if full, ok := errors.AsType[*lease.FullError](err); ok {
				time.Sleep(full.RetryAfter - time.Millisecond)
				if _, err = s.Spend(t.Context(), meters); err == nil {
					t.Fatal("there was room before the time given")
				}
				time.Sleep(time.Millisecond)
				_, err = s.Spend(t.Context(), meters)
			}
			must(t, err)
			admitted = append(admitted, s.Now())
			if n := len(admitted); n > rate && admitted[n-1].Sub(admitted[n-1-rate]) < time.Minute {
				t.Fatalf("%d requests within a minute", rate+1)
			}
		}
	})
}

func TestAFullDiskRefusesGrantsButNotRevocations(t *testing.T) {
	path := tempPath(t)
	synctest.Test(t, func(t *testing.T) {
		s, ctx := open(t, path), t.Context()
		limitSize := func(size int) {
			must(t, s.file.db.Update(func(*bbolt.Tx) error { s.file.db.MaxSize = size; return nil }))
		}
		e := entry(s, lease.Key{})
		must(t, s.CreateLease(ctx, e))
		limitSize(1 << 18)
		if s.Swap(ctx, lease.Write{Name: "big:", New: make([]byte, 1<<20)}) == nil || s.Ready() == nil {
			t.Fatal("a write that did not fit went unnoticed")
		}
		if s.CreateLease(ctx, entry(s, lease.Key{})) == nil {
			t.Error("a lease was granted")
		}
		if tree, err := s.RevokeTree(ctx, e.Key); len(tree) != 1 || !errors.Is(err, lease.ErrUnconfirmed) {
			t.Errorf("revoked %d leases, with %v", len(tree), err)
		}

		limitSize(0)
		time.Sleep(2 * sweepEvery)
		must(t, s.Ready())
		if stored, _ := crash(t, s).Leases(ctx, []lease.Key{e.Key}); len(stored) == 0 || !stored[0].Revoked {
			t.Error("the revocation never reached the disk")
		}
	})
}

func TestOnlyAStepBackIsCountedAndOnlyOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := open(t, tempPath(t))
		var offset atomic.Int64
		go s.watchClock(t.Context(), func(moment time.Time) time.Time { return moment.Add(time.Duration(offset.Load())) })
		synctest.Wait()
		for _, c := range []struct{ step, lag time.Duration }{
			{-leastSetback / 2, 0}, {time.Hour, 0}, {-time.Minute, time.Minute}, {0, time.Minute}, {-time.Hour, time.Hour + time.Minute},
		} {
			offset.Add(int64(c.step))
			time.Sleep(2 * sweepEvery)
			if synctest.Wait(); s.Lag() != c.lag {
				t.Errorf("after a step of %v the lag is %v, want %v", c.step, s.Lag(), c.lag)
			}
		}
	})
}

func TestWhatTheClockLostIsRemembered(t *testing.T) {
	s := open(t, filepath.Join(t.TempDir(), "store"))
	s.clock.latest.Store(time.Now().Add(time.Hour).UnixNano()) // as after a step back
	s.countSetback(t.Context(), time.Hour)
	for _, s := range []*Store{s, crash(t, s)} {
		if ahead := time.Until(s.Now().Add(s.Lag())); ahead.Round(time.Minute) != time.Hour {
			t.Errorf("with its lag the clock is %v ahead of the machine's", ahead)
		}
	}
}

func BenchmarkCreateLease(b *testing.B) {
	s := open(b, tempPath(b))
	b.SetParallelism(32)
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			if err := s.CreateLease(b.Context(), entry(s, lease.Key{})); err != nil {
				b.Error(err)
			}
		}
	})
}
