package broker

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/leasegate/leasegate/exchangers"
	"github.com/leasegate/leasegate/internal/wait"
	"github.com/leasegate/leasegate/lease"
)

const (
	// mintPatience bounds the wait for a token, queueing and takeovers included.
	mintPatience = 90 * time.Second
	// lockLife is how long a mint's lock outlives its last renewal.
	lockLife = 3 * time.Second

	unknownLifetime = 5 * time.Minute
	longestLifetime = 24 * time.Hour
	longestMargin   = 30 * time.Second

	firstBackoff    = 250 * time.Millisecond
	passingBackoff  = 8 * time.Second
	lastingBackoff  = 30 * time.Second
	longestRetryAsk = time.Hour
)

var errOvertaken = errors.New("another replica took over the mint")

// mint is one attempt to have the fleet's record of a token be good.
type mint struct {
	*tokens
	name     string
	source   *source
	exchange func(ctx context.Context, old *tokenRecord) (exchangers.Token, error)
	// nested marks a step inside another mint, which holds the provider's slot already.
	nested bool
}

// run returns a valid record. With ahead set, one that is due for refresh will not do.
func (m *mint) run(ctx context.Context, ahead bool) (*tokenRecord, error) {
	minter := newGeneration()
	for poll := 5 * time.Millisecond; ; poll = min(2*poll, 100*time.Millisecond) {
		var now time.Time
		good := func(r *tokenRecord) bool { return r.valid(now) && (!ahead || now.Before(r.RefreshAt)) }
		r, err := update(ctx, m.b, m.name, func(r *tokenRecord) (write, error) {
			if now = m.b.now(); good(r) || now.Before(r.RetryAt) || now.Before(r.LockedUntil) {
				return write{skip: true}, nil
			}
			r.Minter, r.LockedUntil = minter, now.Add(lockLife)
			return write{expiresAt: r.keptUntil(m.source)}, nil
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
func (m *mint) locked(ctx context.Context, minter uint64, old *tokenRecord) (*tokenRecord, error) {
	fenced := func(ctx context.Context, change func(*tokenRecord)) (*tokenRecord, error) {
		return update(ctx, m.b, m.name, func(r *tokenRecord) (write, error) {
			if r.Minter != minter {
				return write{}, errOvertaken
			}
			change(r)
			return write{expiresAt: r.keptUntil(m.source)}, nil
		})
	}
	stop := every(ctx, lockLife/4, func(ctx context.Context) {
		_, _ = fenced(ctx, func(r *tokenRecord) { r.LockedUntil = m.b.now().Add(lockLife) }) // the last write tells
	})
	token, began, minting := m.call(ctx, old)
	stop()

	failure, failed := errors.AsType[*exchangers.Error](minting)
	ctx = context.WithoutCancel(ctx) // always give the lock back
	r, err := fenced(ctx, func(r *tokenRecord) {
		r.Minter, r.LockedUntil = 0, time.Time{}
		if failed {
			r.fail(failure, m.b.now())
		} else if minting == nil {
			r.replace(token, began)
		}
	})
	switch {
	case err != nil:
		return nil, err
	case failed:
		return nil, r.failure(m.b.now())
	case minting == nil && m.source.identity != "":
		err = m.b.store.Enroll(ctx, lease.Roll{Name: tokenRoll(m.source.identity)}, m.name, r.keptUntil(m.source))
	}
	return r, cmp.Or(minting, err)
}

// call waits its turn with the provider. A token's life counts from when it began.
func (m *mint) call(ctx context.Context, old *tokenRecord) (token exchangers.Token, began time.Time, err error) {
	if !m.nested {
		leave, err := m.enter(ctx, m.source, m.name)
		if err != nil {
			return token, began, err
		}
		defer leave()
	}
	began = m.b.now()
	token, err = m.exchange(ctx, old)
	if _, expiresAt := plan(token, began); err == nil && !m.b.now().Before(expiresAt) {
		err = &exchangers.Error{Problem: "the provider's token had expired by the time it arrived"}
	}
	return token, began, err
}

// plan says when a token is replaced, and when it is last sent. The margin
// covers the way to the upstream, and the jitter spreads tokens minted together.
func plan(token exchangers.Token, began time.Time) (refreshAt, expiresAt time.Time) {
	lifetime := min(cmp.Or(token.Lifetime, unknownLifetime), longestLifetime)
	refreshIn := time.Duration(float64(lifetime) * (0.6 + 0.15*rand.Float64()))
	if token.RefreshIn > 0 {
		refreshIn = min(refreshIn, max(token.RefreshIn, lifetime/4))
	}
	return began.Add(refreshIn), began.Add(lifetime - min(lifetime/10, longestMargin))
}

func (r *tokenRecord) replace(token exchangers.Token, began time.Time) {
	if !r.Value.Equal(token.Value) {
		r.Previous = r.Value
	}
	if !token.Renewal.IsZero() {
		r.Renewal.Value = token.Renewal
	}
	r.Value.Value, r.ProofKey.Value = token.Value, token.ProofKey
	r.RefreshAt, r.ExpiresAt = plan(token, began)
	r.Failure, r.Failures, r.RetryAt, r.Challenge = nil, 0, time.Time{}, ""
}

func (r *tokenRecord) fail(failure *exchangers.Error, now time.Time) {
	first, longest := firstBackoff, passingBackoff
	if failure.Failure != exchangers.Passing {
		first, longest = 4*firstBackoff, lastingBackoff
	}
	backoff := min(first<<min(r.Failures, 8), longest)
	backoff -= rand.N(backoff / 4)
	r.Failure, r.Failures = failure, r.Failures+1
	r.RetryAt = now.Add(max(backoff, min(failure.RetryAfter, longestRetryAsk)))
}

// failure returns the last failure, with the time left until the next try.
func (r *tokenRecord) failure(now time.Time) error {
	failure := *r.Failure
	failure.RetryAfter = r.RetryAt.Sub(now)
	return &failure
}

func (r *tokenRecord) keptUntil(s *source) time.Time {
	until := latest(r.ExpiresAt, r.LockedUntil, r.RetryAt).Add(lease.Grace)
	if !r.Renewal.IsZero() {
		// It may be all that an idle lease has left to mint with.
		return until.Add(s.service.MaxLifetime)
	}
	return until
}

// every runs work at an interval until stop, which waits for it.
func every(ctx context.Context, interval time.Duration, work func(context.Context)) (stop func()) {
	waiting, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() {
		for wait.For(waiting, interval) {
			work(ctx)
		}
	})
	return func() {
		cancel()
		running.Wait()
	}
}
