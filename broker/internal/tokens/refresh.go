package tokens

import (
	"errors"
	"sync/atomic"
	"time"

	"github.com/leasegate/leasegate/exchangers"
	"github.com/leasegate/leasegate/lease"
)

// maxRefreshes bounds the tokens that one replica keeps fresh. Others are minted on demand.
const maxRefreshes = 50_000

// refresh is the appointment to replace a token that has been used. Its successor
// gets one only once it is used in turn, so an idle token lapses.
type refresh struct {
	timer  *time.Timer
	source *Source
	demand *demand
}

// demand is what a refresh needs to know of a token, apart so that it does not keep the token in memory.
type demand struct {
	refreshAt, expiresAt time.Time
	// user is the lease that last used the token.
	user atomic.Pointer[lease.Key]
}

// schedule is called at a cached token's first use.
func (c *Cache) schedule(s *Source, d *demand) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if earlier := c.refreshes[s.name]; earlier != nil {
		earlier.timer.Stop()
	} else if c.refreshes == nil || len(c.refreshes) >= maxRefreshes {
		return
	}
	r := &refresh{source: s, demand: d}
	r.timer = time.AfterFunc(d.refreshAt.Sub(c.now()), func() { c.keep(r) })
	c.refreshes[s.name] = r
}

// postpone puts a refresh back, unless a later token has taken its place.
func (c *Cache) postpone(r *refresh, wait time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.refreshes != nil && c.refreshes[r.source.name] == nil && len(c.refreshes) < maxRefreshes {
		c.refreshes[r.source.name] = r
		r.timer.Reset(wait)
	}
}

// keep carries out a refresh. Every replica that uses the token comes here at the
// same time: one mints, and the others wait to take over should it die.
func (c *Cache) keep(r *refresh) {
	c.mu.Lock()
	if c.refreshes[r.source.name] == r {
		delete(c.refreshes, r.source.name)
	}
	c.mu.Unlock()

	// A timer can run ahead of the fleet's clock, by which the token would still do.
	if early := r.demand.refreshAt.Sub(c.now()); early > 0 {
		c.postpone(r, max(early, time.Millisecond))
		return
	}
	wanted, err := c.wanted(r)
	if err == nil && !wanted {
		r.demand.user.Store(nil) // so that its next use, by another lease, comes back here
		return
	}
	if err == nil {
		_, err, _ = c.flights.Do("ahead "+r.source.name, func() (any, error) { return c.obtain(r.source, true) })
	}
	retry := firstBackoff
	if failure, ok := errors.AsType[*exchangers.Error](err); ok {
		retry = max(failure.RetryAfter, retry)
	}
	if err != nil && c.now().Add(retry).Before(r.demand.expiresAt) {
		c.postpone(r, retry)
	}
}

func (c *Cache) wanted(r *refresh) (bool, error) {
	user := r.demand.user.Load()
	if user == nil {
		return false, nil
	}
	return c.draws(c.life, *user, r.source)
}
