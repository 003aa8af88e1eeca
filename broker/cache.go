package broker

import (
	"context"
	"hash/maphash"
	"sync"
	"time"

	"github.com/leasegate/leasegate/internal/memo"
	"github.com/leasegate/leasegate/lease"
)

const (
	leaseCacheBytes  = 48 << 20
	tokenCacheBytes  = 64 << 20
	recordCacheBytes = 16 << 20
	// entryOverhead is roughly what an entry costs beyond its own text.
	entryOverhead = 320
)

// cache is a local copy of part of the store that is never behind a change that
// has been published. Absence is not cached, so creating something needs no
// publishing. Values are shared, and must not be changed.
type cache[K comparable, V any] struct {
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

func newCache[K comparable, V any](
	fleet lease.Fleet, maxBytes int, maxAge time.Duration, fetch func(context.Context, K) (*V, error), size func(*V) int,
) *cache[K, V] {
	weigh := func(value *V) int { return size(value) + entryOverhead }
	return &cache[K, V]{fleet: fleet, fetch: fetch, seed: maphash.MakeSeed(), entries: memo.NewWeighed[K](maxBytes, maxAge, weigh)}
}

func newRecordCache[V any](b *Broker, size func(*V) int) *cache[string, V] {
	fetch := func(ctx context.Context, name string) (*V, error) { return read[V](ctx, b, name) }
	return newCache(b.store, recordCacheBytes, lease.Grace, fetch, size)
}

// get returns the value, or nil if the store has none.
func (c *cache[K, V]) get(ctx context.Context, key K) (*V, error) {
	if c.fleet.Fresh() {
		if value, ok := c.entries.Get(key); ok {
			return value, nil
		}
	}
	return c.reload(ctx, key)
}

// reload is get, from the store.
func (c *cache[K, V]) reload(ctx context.Context, key K) (*V, error) {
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

func (c *cache[K, V]) drop(key K) {
	stripe := &c.drops[c.stripe(key)]
	stripe.Lock()
	defer stripe.Unlock()
	stripe.count++
	c.entries.Delete(key)
}

func (c *cache[K, V]) clear() {
	for i := range c.drops {
		c.drops[i].Lock()
		c.drops[i].count++
		c.drops[i].Unlock()
	}
	c.entries.Clear()
}

func (c *cache[K, V]) stripe(key K) uint8 { return uint8(maphash.Comparable(c.seed, key)) }
