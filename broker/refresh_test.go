package broker_test

import (
	"testing"
	"time"

	"github.com/leasegate/leasegate/internal/gatewaytest"
	"github.com/leasegate/leasegate/internal/testenv"
	"github.com/leasegate/leasegate/lease"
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
