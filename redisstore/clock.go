package redisstore

import (
	"sync"
	"time"
)

// clock follows Redis's clock between readings, by this machine's monotonic one.
// When it finds itself ahead it runs a tenth slow until Redis catches up: standing
// still would keep leases and tokens from expiring.
type clock struct {
	local func() time.Time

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

// set takes a reading that has just arrived. It is old by the time its answer
// took, so this clock is never ahead of Redis's by an error of its own.
func (c *clock) set(reading time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	local, shown := c.local(), reading
	if !c.anchor.IsZero() {
		shown = c.at(local)
	}
	c.anchor, c.redis, c.shown = local, reading, shown
}
