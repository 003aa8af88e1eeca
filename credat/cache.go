package credat

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/leasegate/leasegate/internal/memo"
)

const (
	// failureMaxAge is how long a failure is remembered, so that callers cannot make this
	// server hammer a host that is down.
	failureMaxAge = 5 * time.Second
	// reloadGrace is how far past its age a value still serves a caller whose deadline
	// comes before the reload ends. A slow host must not look like a revocation.
	reloadGrace = 45 * time.Second
)

// cache shares one load among all who ask for a key. A failed load replaces the value.
type cache[V any] struct {
	now     func() time.Time
	load    func(ctx context.Context, key string) (V, error)
	entries *memo.Cache[string, loaded[V]]
	flights singleflight.Group
}

type loaded[V any] struct {
	value V
	err   error
	at    time.Time
}

func newCache[V any](size int, now func() time.Time, load func(context.Context, string) (V, error)) *cache[V] {
	return &cache[V]{now: now, load: load, entries: memo.New[string, loaded[V]](size)}
}

func (c *cache[V]) get(ctx context.Context, key string, maxAge time.Duration) (value V, err error) {
	if entry, ok := c.fresh(key, maxAge); ok {
		return entry.value, entry.err
	}
	flight := c.flights.DoChan(key, func() (any, error) {
		entry, ok := c.fresh(key, maxAge)
		if !ok {
			// A caller who gives up does not fail the load for the others.
			entry.value, entry.err = c.load(context.WithoutCancel(ctx), key)
			entry.at = c.now()
			c.entries.Set(key, entry)
		}
		return entry.value, entry.err
	})
	select {
	case result := <-flight:
		return result.Val.(V), result.Err
	case <-ctx.Done():
		if entry, ok := c.fresh(key, maxAge+reloadGrace); ok && errors.Is(ctx.Err(), context.DeadlineExceeded) {
			return entry.value, entry.err
		}
		return value, ctx.Err()
	}
}

func (c *cache[V]) fresh(key string, maxAge time.Duration) (loaded[V], bool) {
	entry, ok := c.entries.Get(key)
	if entry.err != nil {
		maxAge = min(maxAge, failureMaxAge)
	}
	return entry, ok && c.now().Sub(entry.at) < maxAge
}
