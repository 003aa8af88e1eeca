package tokens

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/leasegate/leasegate/internal/wait"
	"github.com/leasegate/leasegate/lease"
)

// identityShare is the part of a provider's cap that one identity may hold, so
// that an identity whose mints hang leaves room for the others.
const identityShare = 4

// enter waits for a turn with a source's provider: in order among this replica's
// mints, and then for a place under the fleet's cap.
func (c *Cache) enter(ctx context.Context, s *Source, name string) (leave func(), err error) {
	provider, limit := s.bound.Provider, c.mintsPerProvider()
	leaveShare := func() {}
	if s.identity != "" {
		if leaveShare, err = c.gates.enter(ctx, provider+"\t"+s.identity, max(limit/identityShare, 1)); err != nil {
			return nil, err
		}
	}
	leaveQueue, err := c.gates.enter(ctx, provider, limit)
	if err != nil {
		leaveShare()
		return nil, err
	}
	leaveFleet, err := c.takePlace(ctx, lease.Roll{Name: "minting:" + provider, Cap: limit}, name)
	if err != nil {
		leaveQueue()
		leaveShare()
		return nil, err
	}
	return func() { leaveFleet(); leaveQueue(); leaveShare() }, nil
}

// takePlace holds a place on a capped roll, which lapses if this replica dies.
func (c *Cache) takePlace(ctx context.Context, roll lease.Roll, member string) (leave func(), err error) {
	enroll := func(ctx context.Context) error { return c.store.Enroll(ctx, roll, member, c.store.Now().Add(lockLife)) }
	for err = enroll(ctx); err != nil; err = enroll(ctx) {
		if _, full := errors.AsType[*lease.FullError](err); !full {
			return nil, err
		}
		if !wait.For(ctx, 5*time.Millisecond+rand.N(20*time.Millisecond)) {
			return nil, ctx.Err()
		}
	}
	stop := every(ctx, lockLife/4, func(ctx context.Context) { _ = enroll(ctx) })
	return func() {
		stop()
		_ = c.store.Strike(context.WithoutCancel(ctx), roll.Name, member) // or it lapses
	}, nil
}

// gates holds a semaphore for each name that someone is inside or waiting for.
type gates struct {
	mu   sync.Mutex
	open map[string]*gate
}

type gate struct {
	places chan struct{}
	users  int
}

func (gs *gates) enter(ctx context.Context, name string, width int) (leave func(), err error) {
	gs.mu.Lock()
	g := gs.open[name]
	if g == nil {
		if gs.open == nil {
			gs.open = map[string]*gate{}
		}
		g = &gate{places: make(chan struct{}, width)}
		gs.open[name] = g
	}
	g.users++
	gs.mu.Unlock()

	depart := func() {
		gs.mu.Lock()
		defer gs.mu.Unlock()
		if g.users--; g.users == 0 {
			delete(gs.open, name)
		}
	}
	select {
	case g.places <- struct{}{}:
		return func() { <-g.places; depart() }, nil
	case <-ctx.Done():
		depart()
		return nil, ctx.Err()
	}
}
