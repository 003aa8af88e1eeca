package broker_test

import (
	"testing"
	"time"

	"github.com/leasegate/leasegate/internal/gatewaytest"
	"github.com/leasegate/leasegate/internal/redistest"
	"github.com/leasegate/leasegate/internal/testenv"
	"github.com/leasegate/leasegate/lease"
	"github.com/leasegate/leasegate/redisstore"
)

// slowClock is a store whose clock loses a tenth against the replica's timers.
type slowClock struct {
	lease.Store
	since time.Time
}

func (s slowClock) Now() time.Time { return s.Store.Now().Add(-time.Since(s.since) / 10) }

func TestARefreshIsNotLostToAnEarlyTimer(t *testing.T) {
	t.Parallel()
	f := start(t, false, "", gatewaytest.WithStore(func(s lease.Store) lease.Store { return slowClock{s, time.Now()} }))
	f.SetLifetime(3 * time.Second)
	f.a.Use(t, crm("ann"))
	testenv.Eventually(t, "the token is refreshed", func() bool { return f.Asks("ann") > 1 })
}

// Time passes for the world and for a replica's own clock, but not for Redis's: that is a step back.
func TestNoExpiredTokenIsSentAfterRedisClockStepsBack(t *testing.T) {
	t.Parallel()
	f := &fleet{World: gatewaytest.NewWorld(t), redis: redistest.Start(t)}
	join := func() (*gatewaytest.Gateway, lease.Store) {
		store, err := redisstore.Open(redisstore.Options{URL: f.redis.URL(), LocalClock: f.Clock.Now})
		ok(t, err)
		t.Cleanup(func() { ok(t, store.Close()) })
		g := f.join(t, "", gatewaytest.WithStore(func(lease.Store) lease.Store { return store }))
		g.AwaitReady(t)
		return g, store
	}
	f.SetLifetime(10 * time.Minute)
	f.a, _ = join()
	h := f.a.Use(t, crm("ann"))
	f.Clock.Advance(11 * time.Minute)

	var store lease.Store
	f.b, store = join()
	testenv.Eventually(t, "a new replica learns of the step", func() bool { return store.Lag() > 10*time.Minute })
	f.a, f.b = f.b, f.a // the new one goes first
	f.expect(t, h, 200, "ann 2")
	if _, expired := f.Requests(); expired > 0 || f.Asks("ann") != 2 {
		t.Errorf("%d expired tokens were sent, and %d minted", expired, f.Asks("ann"))
	}
}
