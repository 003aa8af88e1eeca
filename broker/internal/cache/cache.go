// Package cache keeps a local copy of part of the store.
//
// A copy is never behind a change that has been published: it is used only while
// the replica is fresh, and a read that an invalidation overtook is not kept.
// Absence is not cached, so creating something needs no publishing.
package cache

import (
	"context"
	"hash/maphash"
	"sync"
	"time"

	"github.com/leasegate/leasegate/internal/memo"
	"github.com/leasegate/leasegate/lease"
)

// entryOverhead is roughly what an entry costs beyond its own text.
const entryOverhead = 320

// Cache is safe for concurrent use. Its values are shared, and must not be changed.
type Cache[K comparable, V any] struct {
	fleet   lease.Fleet
	fetch   func(context.Context, K) (*V, error)
	entries *memo.Cache[K, *V]

	seed maphash.Seed
	// drops counts invalidations by stripe, so that a read which one overtook is not kept.
	drops [256]struct {
		sync.Mutex
		count uint64
	}
}

// New returns a cache over fetch, which returns nil for what the store lacks.
func New[K comparable, V any](
	fleet lease.Fleet, maxBytes int, maxAge time.Duration, fetch func(context.Context, K) (*V, error), size func(*V) int,
) *Cache[K, V] {
	weigh := func(value *V) int { return size(value) + entryOverhead }
	return &Cache[K, V]{fleet: fleet, fetch: fetch, seed: maphash.MakeSeed(), entries: memo.NewWeighed[K](maxBytes, maxAge, weigh)}
}

// Get returns the value, or nil if the store has none.
func (c *Cache[K, V]) Get(ctx context.Context, key K) (*V, error) {
	if c.fleet.Fresh() {
		if value, ok := c.entries.Get(key); ok {
			return value, nil
		}
	}
	return c.Reload(ctx, key)
}

// Reload is [Cache.Get], from the store.
func (c *Cache[K, V]) Reload(ctx context.Context, key K) (*V, error) {
	stripe := &c.drops[c.stripe(key)]
	stripe.Lock()
	before := stripe.count
	stripe.Unlock()

	value, err := c.fetch(ctx, key)
	if err != nil {
		return nil, err
	}

	stripe.Lock()
	defer stripe.Unlock()
	if value == nil {
		c.entries.Delete(key)
	} else if stripe.count == before {
		c.entries.Set(key, value)
	}
	return value, nil
}

// Drop forgets a value that has changed.
func (c *Cache[K, V]) Drop(key K) {
	stripe := &c.drops[c.stripe(key)]
	stripe.Lock()
	defer stripe.Unlock()
	stripe.count++
	c.entries.Delete(key)
}

// Clear forgets all values.
func (c *Cache[K, V]) Clear() {
	for i := range c.drops {
		c.drops[i].Lock()
		c.drops[i].count++
		c.drops[i].Unlock()
	}
	c.entries.Clear()
}

func (c *Cache[K, V]) stripe(key K) uint8 { return uint8(maphash.Comparable(c.seed, key)) }
