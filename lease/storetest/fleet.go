package storetest

import (
	"context"
	"sync"

	"github.com/leasegate/leasegate/internal/testenv"
	"github.com/leasegate/leasegate/lease"
)

// Cache stands for what a replica holds locally: names that stay until it hears of them.
type Cache struct{ names sync.Map }

// NewCache returns an empty cache that watches a store.
func NewCache(store lease.Fleet) *Cache {
	c := new(Cache)
	store.Watch(func(names []string) {
		if names == nil {
			c.names.Clear()
		}
		for _, name := range names {
			c.names.Delete(name)
		}
	})
	return c
}

// Fill puts a name in the cache.
func (c *Cache) Fill(name string) { c.names.Store(name, true) }

// Holds reports whether a name is still there.
func (c *Cache) Holds(name string) bool {
	_, ok := c.names.Load(name)
	return ok
}

var replicaCases = map[string]func(subject){
	"an open store is ready": func(s subject) {
		s.is(s.Ready(), nil)
		testenv.Eventually(s.t, "the store is fresh", s.Fresh)
		if s.Epoch() == 0 {
			s.t.Error("the epoch is zero")
		}
		for last, i := s.Now(), 0; i < 10000; i++ {
			now := s.Now()
			if now.Before(last) {
				s.t.Fatalf("the clock ran back from %v to %v", last, now)
			}
			last = now
		}
	},

	"a replica hears itself": func(s subject) {
		cache, name := NewCache(s), unique("name:")
		cache.Fill(name)
		s.is(s.Publish(s.t.Context(), name), nil)
		equal(s, "still cached", cache.Holds(name), false)
	},

	"a call whose context has ended does nothing": func(s subject) {
		ctx, cancel := context.WithCancel(s.t.Context())
		cancel()
		e := s.entry(root)
		s.is(s.CreateLease(ctx, e), context.Canceled)
		s.lacks(e.Key)
	},

	"a closed store refuses, and never says gone": func(s subject) {
		e := s.create(root)
		s.is(s.Close(), nil)
		_, err := s.Leases(s.t.Context(), []lease.Key{e.Key})
		if err == nil || by(lease.ErrGone)(err) || s.Ready() == nil {
			s.t.Errorf("Leases gave %v, and Ready %v", err, s.Ready())
		}
	},
}

var fleetCases = map[string]func(a, b subject){
	"replicas share an epoch and their state": func(a, b subject) {
		equal(a, "epoch", a.Epoch(), b.Epoch())
		parent := a.create(root)
		child := b.create(parent.Key)
		a.isTree(a.revoke(parent.Key), true, parent, child)
		b.holds(child, true)
	},

	"a fresh replica has heard every publish that has returned": func(a, b subject) {
		cache := NewCache(b)
		for range 50 {
			name := unique("name:\xff")
			cache.Fill(name)
			a.is(a.Publish(a.t.Context(), "other", name), nil)
			equal(a, "fresh and still cached", b.Fresh() && cache.Holds(name), false)
		}
	},

	"limits are exact across replicas": func(a, b subject) {
		m := meter(a.create(root), lease.Limits{Uses: 40})
		equal(a, "requests admitted", a.race(100, by(lease.ErrUsedUp), func(i int) error { return []subject{a, b}[i%2].spend(m) }), 40)
	},
}
