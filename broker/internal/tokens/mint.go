package tokens

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/leasegate/leasegate/broker/internal/records"
	"github.com/leasegate/leasegate/exchangers"
	"github.com/leasegate/leasegate/internal/wait"
	"github.com/leasegate/leasegate/lease"
)

const (
	// mintPatience bounds the wait for a token, queueing and takeovers included.
	mintPatience = 90 * time.Second
	// lockLife is how long a mint's lock outlives its last renewal.
	lockLife = 3 * time.Second
)

var errOvertaken = errors.New("another replica took over the mint")

// mint is one attempt to have the fleet's record of a token be good.
type mint struct {
	*Cache
	name     string
	source   *Source
	exchange func(ctx context.Context, old *record) (exchangers.Token, error)
	// nested marks a step inside another mint, which holds the provider's slot already.
	nested bool
}

// run returns a valid record. With ahead set, one that is due for refresh will not do.
func (m *mint) run(ctx context.Context, ahead bool) (*record, error) {
	minter := rand.Uint64() | 1 // never zero, which is nobody
	for poll := 5 * time.Millisecond; ; poll = min(2*poll, 100*time.Millisecond) {
		var now time.Time
		good := func(r *record) bool { return r.valid(now) && (!ahead || now.Before(r.RefreshAt)) }
		r, err := records.Update(ctx, m.book, m.name, func(r *record) (records.Write, error) {
			if now = m.now(); good(r) || now.Before(r.RetryAt) || now.Before(r.LockedUntil) {
				return records.Write{Skip: true}, nil
			}
			r.Minter, r.LockedUntil = minter, now.Add(lockLife)
			return records.Write{ExpiresAt: m.keptUntil(r, m.source)}, nil
		})
		switch {
		case err != nil:
			return nil, err
		case good(r):
			return r, nil
		case r.Failure != nil && now.Before(r.RetryAt):
			return nil, r.failure(now)
		case r.Minter == minter:
			if r, err := m.locked(ctx, minter, r); !errors.Is(err, errOvertaken) {
				return r, err
			}
		}
		if !wait.For(ctx, poll) {
			return nil, ctx.Err()
		}
	}
}

// locked calls the provider while it holds the lock, and writes down what came of it.
func (m *mint) locked(ctx context.Context, minter uint64, old *record) (*record, error) {
	fenced := func(ctx context.Context, change func(*record)) (*record, error) {
		return records.Update(ctx, m.book, m.name, func(r *record) (records.Write, error) {
			if r.Minter != minter {
				return records.Write{}, errOvertaken
			}
			change(r)
			return records.Write{ExpiresAt: m.keptUntil(r, m.source)}, nil
		})
	}
	stop := every(ctx, lockLife/4, func(ctx context.Context) {
		_, _ = fenced(ctx, func(r *record) { r.LockedUntil = m.now().Add(lockLife) }) // the last write tells
	})
	token, began, minting := m.call(ctx, old)
	stop()

	failure, failed := errors.AsType[*exchangers.Error](minting)
	ctx = context.WithoutCancel(ctx) // always give the lock back
	r, err := fenced(ctx, func(r *record) {
		r.Minter, r.LockedUntil = 0, time.Time{}
		if failed {
			r.fail(failure, m.now())
		} else if minting == nil {
			r.replace(token, began)
		}
	})
	switch {
	case err != nil:
		return nil, err
	case failed:
		return nil, r.failure(m.now())
	case minting == nil && m.source.identity != "":
		err = m.store.Enroll(ctx, lease.Roll{Name: tokenRoll(m.source.identity)}, m.name, m.keptUntil(r, m.source))
	}
	return r, cmp.Or(minting, err)
}

// call waits its turn with the provider. A token's life counts from when it began.
func (m *mint) call(ctx context.Context, old *record) (token exchangers.Token, began time.Time, err error) {
	if !m.nested {
		leave, err := m.enter(ctx, m.source, m.name)
		if err != nil {
			return token, began, err
		}
		defer leave()
	}
	began = m.now()
	token, err = m.exchange(ctx, old)
	if _, expiresAt := plan(token, began); err == nil && !m.now().Before(expiresAt) {
		err = &exchangers.Error{Problem: "the provider's token had expired by the time it arrived"}
	}
	return token, began, err
}

// every runs work at an interval until stop, which waits for it.
func every(ctx context.Context, interval time.Duration, work func(context.Context)) (stop func()) {
	waiting, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { wait.Every(waiting, interval, func(context.Context) { work(ctx) }) })
	return func() {
		cancel()
		running.Wait()
	}
}
