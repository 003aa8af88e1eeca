// Package memo is a bounded cache in memory.
//
// It is otter behind one instantiation. Otter's own generic types are compiled
// anew for each key and value, and again in every package that can see them,
// which costs seconds of build time and megabytes of binary each time.
package memo

import (
	"hash/maphash"
	"time"

	"github.com/maypok86/otter/v2"
)

// Cache may forget anything at any time. It is safe for concurrent use.
type Cache[K comparable, V any] struct {
	slots slots
	seed  maphash.Seed
	weigh func(V) int
}

// slot keeps its key, so that two keys with one hash evict each other and nothing worse.
type slot[K comparable, V any] struct {
	key   K
	value V
	heft  int
}

func (s *slot[K, V]) weight() int { return s.heft }

type weighed interface{ weight() int }

type slots interface {
	GetIfPresent(uint64) (weighed, bool)
	Set(uint64, weighed) (weighed, bool)
	Invalidate(uint64) (weighed, bool)
	InvalidateAll()
}

// New returns a cache of at most size entries.
func New[K comparable, V any](size int) *Cache[K, V] {
	return NewWeighed[K](size, 0, func(V) int { return 1 })
}

// NewWeighed returns a cache whose values weigh at most limit together, and are
// kept for at most maxAge unless that is zero.
func NewWeighed[K comparable, V any](limit int, maxAge time.Duration, weigh func(V) int) *Cache[K, V] {
	return &Cache[K, V]{slots: newSlots(limit, maxAge), seed: maphash.MakeSeed(), weigh: weigh}
}

//go:noinline
func newSlots(limit int, maxAge time.Duration) slots {
	options := &otter.Options[uint64, weighed]{
		MaximumWeight: uint64(limit),
		Weigher:       func(_ uint64, w weighed) uint32 { return uint32(w.weight()) },
	}
	if maxAge > 0 {
		options.ExpiryCalculator = otter.ExpiryWriting[uint64, weighed](maxAge)
	}
	return otter.Must(options)
}

// Get returns the value under key, if there is one.
func (c *Cache[K, V]) Get(key K) (value V, ok bool) {
	found, _ := c.slots.GetIfPresent(maphash.Comparable(c.seed, key))
	if s, ok := found.(*slot[K, V]); ok && s.key == key {
		return s.value, true
	}
	return value, false
}

// Set puts a value under key.
func (c *Cache[K, V]) Set(key K, value V) {
	c.slots.Set(maphash.Comparable(c.seed, key), &slot[K, V]{key, value, c.weigh(value)})
}

// Delete removes the value under key.
func (c *Cache[K, V]) Delete(key K) { c.slots.Invalidate(maphash.Comparable(c.seed, key)) }

// Clear removes all values.
func (c *Cache[K, V]) Clear() { c.slots.InvalidateAll() }
