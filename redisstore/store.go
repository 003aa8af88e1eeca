package redisstore

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/leasegate/leasegate/internal/wait"
	"github.com/leasegate/leasegate/lease"
)

var errClosed = errors.New("the store is closed")

// Store implements [lease.Store].
type Store struct {
	servers servers
	lanes   lanes
	history *history
	fleet   *fleet
	clock   *clock
	slots   slots

	stop    context.CancelFunc
	workers sync.WaitGroup
	close   func() error
}

var _ lease.Store = (*Store)(nil)

// Open fails only on bad options. It tries Redis once before it returns; if that
// fails, [Store.Ready] says why, and the store keeps trying.
func Open(o Options) (*Store, error) {
	inspector, err := o.connect(nil)
	if err != nil {
		return nil, err
	}
	s := &Store{clock: newClock(o.LocalClock), fleet: newFleet(o.logger())}
	s.history = newHistory(inspector, o.logger(), func() { s.fleet.tell(nil) })
	if s.servers, err = o.connect(s.history.verify); err != nil {
		return nil, errors.Join(err, inspector.client.Close())
	}
	s.lanes = lanes{ready: s.Ready, busy: map[lane]queue{}}
	s.close = sync.OnceValue(s.shutDown)

	ctx, stop := context.WithCancel(context.Background())
	s.stop = stop
	s.sync(ctx)
	s.workers.Go(func() { s.follow(ctx) })
	s.workers.Go(func() { wait.Every(ctx, patrolEvery, s.history.patrol) })
	s.workers.Go(func() { wait.Every(ctx, renewEvery, s.renewSlots) })
	return s, nil
}

// Close leaves the fleet, so that no other replica waits for this one.
func (s *Store) Close() error { return s.close() }

func (s *Store) shutDown() error {
	s.leave()
	s.stop()
	err := errors.Join(s.servers.client.Close(), s.history.servers.client.Close())
	s.workers.Wait()
	return err
}

// run takes steps in pipelines that it shares with other callers, and returns the
// first failure. Once they are on their way it waits for them even if ctx ends,
// so that a caller who gives up does not lose track of what was done.
func (s *Store) run(ctx context.Context, steps ...*step) error {
	if err := cmp.Or(ctx.Err(), s.Ready()); err != nil {
		for _, st := range steps {
			st.err = err
		}
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	s.servers.deliver(ctx, steps, s.lanes.carry)
	return firstFailure(steps)
}

// markedStep is a step whose answer carries its shard's mark.
type markedStep struct {
	*step
	shard shard
}

func (s *script) marked(in shard, keys []string, args ...any) markedStep {
	return markedStep{s.step(append([]string{in.markKey()}, keys...), args...), in}
}

// runMarked is run for steps that read. By the time it returns, the epoch accounts
// for whatever they saw.
func (s *Store) runMarked(ctx context.Context, marked ...markedStep) error {
	before := s.history.era.Load()
	steps, witnessed := make([]*step, len(marked)), make([]int64, len(marked))
	for i, m := range marked {
		steps[i], witnessed[i] = m.step, before.writes[m.shard].Load()
	}
	outcome := s.run(ctx, steps...)
	for i, m := range marked {
		if m.reply == nil {
			continue
		}
		epoch, found, left := m.reply.number(2), m.reply.number(3), m.reply.number(4)
		if epoch == before.epoch && found < witnessed[i] {
			before.doubt(lostWrites)
		}
		if epoch != before.epoch || before.doubted.Load() != nil {
			if err := s.history.succeed(ctx, before); err != nil {
				return err
			}
		}
		if now := s.history.era.Load(); epoch == now.epoch {
			now.witness(m.shard, left)
			if left > found {
				now.announce(m.shard, left)
			}
		}
	}
	return outcome
}

// read is runMarked for steps that change nothing, and so can be left behind at a
// deadline. After an error they must not be looked at.
func (s *Store) read(ctx context.Context, reads ...markedStep) error {
	if _, hurried := ctx.Deadline(); !hurried {
		return s.runMarked(ctx, reads...)
	}
	done := make(chan error, 1)
	go func() { done <- s.runMarked(ctx, reads...) }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Now implements [lease.Fleet]. Until first contact, when the epoch is still zero,
// it is this machine's clock.
func (s *Store) Now() time.Time { return s.clock.now() }

// Lag implements [lease.Fleet].
func (s *Store) Lag() time.Duration { return s.clock.lag() }

// Epoch implements [lease.Fleet].
func (s *Store) Epoch() uint64 { return uint64(s.history.era.Load().epoch) }

// lifetime is the milliseconds from now to an expiry, and at least one. Keys get
// lifetimes rather than times, because the clocks of a cluster's nodes may differ.
func lifetime(now, expiry time.Time) int64 { return max(expiry.UnixMilli()-now.UnixMilli(), 1) }
