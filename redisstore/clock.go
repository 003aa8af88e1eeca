package redisstore

import (
	"sync"
	"sync/atomic"
	"time"
)

// clock follows Redis's clock between readings, by this machine's monotonic one.
// When it finds itself ahead it runs a tenth slow until Redis catches up: standing
// still would keep leases from expiring.
type clock struct {
	local func() time.Time
	// setback is how far Redis's clock has been set back in all, as the fleet has counted.
	setback atomic.Int64

	mu sync.Mutex
	// At the local time anchor, Redis's clock showed redis and this one showed shown.
	anchor, redis, shown time.Time
}

func newClock(local func() time.Time) *clock {
	if local == nil {
		local = time.Now
	}
	return &clock{local: local}
}

func (c *clock) now() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.at(c.local())
}

func (c *clock) at(local time.Time) time.Time {
	if c.anchor.IsZero() {
		return local.Round(0)
	}
	elapsed := max(local.Sub(c.anchor), 0)
	following, slowed := c.redis.Add(elapsed), c.shown.Add(elapsed-elapsed/10)
	if slowed.After(following) {
		return slowed
	}
	return following
}

// steady returns Redis's time as if it had never been set back, or zero before the first reading.
func (c *clock) steady() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.steadyAt(c.local())
}

func (c *clock) steadyAt(local time.Time) time.Time {
	if c.anchor.IsZero() {
		return time.Time{}
	}
	return c.redis.Add(local.Sub(c.anchor) + time.Duration(c.setback.Load()))
}

func (c *clock) lag() time.Duration {
	if c.setback.Load() == 0 {
		return 0 // without the lock, since every request asks
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	local := c.local()
	return max(c.steadyAt(local).Sub(c.at(local)), 0)
}

// set takes a reading that has just arrived. It is old by the time its answer
// took, so this clock is never ahead of Redis's by an error of its own.
func (c *clock) set(reading time.Time, setback time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	local, shown := c.local(), reading
	if !c.anchor.IsZero() {
		shown = c.at(local)
	}
	c.anchor, c.redis, c.shown = local, reading, shown
	c.setback.Store(int64(setback))
}
